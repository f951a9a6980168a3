"""The request bodies of the API, and their validation."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Annotated, Any, Self, TypeVar
from urllib.parse import parse_qsl

from aiohttp import web
from pydantic import AwareDatetime, Field, ValidationError, field_validator, model_validator

from spanwatch.edges.web.problem import Problem
from spanwatch.rules.base import Duration, Strict, nearest
from spanwatch_detectors.facts import Outcome, OutcomeSource

MAX_JSON_BYTES = 64 * 1024
MAX_NAME = 100
MAX_COMMENT = 1000

Name = Annotated[str, Field(min_length=1, max_length=1000)]
OptionalPart = Annotated[str, Field(max_length=1000)] | None


class AboutAgent(Strict):
    agent: Name
    environment: OptionalPart = None
    service_namespace: OptionalPart = None

    def agent_query(self) -> dict[str, str]:
        return self.model_dump(include=set(AboutAgent.model_fields), exclude_none=True)


class Signed(Strict):
    by: Annotated[str, Field(max_length=MAX_NAME)] = ""

    def signed(self, caller: str) -> Self:
        """Name the caller where the request names nobody."""
        return self.model_copy(update={"by": self.by.strip() or caller[:MAX_NAME]})


class ActionBody(Signed):
    comment: Annotated[str, Field(max_length=MAX_COMMENT)] = ""


class MuteBody(ActionBody):
    agent: Name
    environment: OptionalPart = None
    rule: OptionalPart = None
    for_: Annotated[Duration, Field(alias="for")]


class ResetBody(AboutAgent):
    task_type: Name | None = None


class AcceptBody(ResetBody, Signed):
    rule: Name | None = None
    version: Name | None = None


class DrillEndBody(AboutAgent):
    drill: Name
    passed: bool


class OutcomeBody(Strict):
    trace_id: str | None = None
    agent: Name | None = None
    environment: OptionalPart = None
    service_namespace: OptionalPart = None
    task_type: Name | None = None
    source: OutcomeSource
    success: bool | None = None
    name: Annotated[str, Field(min_length=1, max_length=100)] | None = None
    score: float | None = None
    severity: Annotated[str, Field(min_length=1, max_length=100)] | None = None
    trap: bool = False
    at: Annotated[AwareDatetime, Field(gt=datetime(2000, 1, 1, tzinfo=UTC))] | None = None

    @field_validator("trace_id")
    @classmethod
    def _hexadecimal(cls, given: str | None) -> str | None:
        if given is None:
            return None
        trace_id = given.lower().replace("-", "")
        if len(trace_id) != 32 or trace_id.strip("0123456789abcdef"):
            raise ValueError("a trace id is 32 hexadecimal digits")
        return trace_id

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.agent is None) != (self.task_type is None) or not (self.trace_id or self.agent):
            raise ValueError("name the run by 'trace_id', or give both 'agent' and 'task_type'")
        if self.success is None and self.score is None:
            raise ValueError("give 'success', or a 'name' and its 'score'")
        if self.score is not None and self.name is None:
            raise ValueError("a 'score' needs a 'name'")
        return self

    def outcome(self) -> Outcome:
        return Outcome(self.source, self.success, self.name, self.score, self.severity)


Body = TypeVar("Body", bound=Strict)


async def read_bytes(request: web.Request, content_type: str, limit: int) -> bytes:
    # A form on another site can send none of the types that the API takes.
    if request.content_type != content_type:
        raise Problem(415, f"send this with 'Content-Type: {content_type}'")
    if request.headers.get("Content-Encoding", "identity") != "identity":
        raise Problem(415, "send this without a Content-Encoding")
    body = bytearray()
    async for chunk in request.content.iter_any():
        body += chunk
        if max(len(body), request.content_length or 0) > limit:
            raise Problem(413, f"the body is larger than {limit} bytes")
    return bytes(body)


async def read_json(request: web.Request, kind: type[Body]) -> Body:
    text = await read_bytes(request, "application/json", MAX_JSON_BYTES)
    try:
        return kind.model_validate_json(text.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        raise _refusal(error, kind) from None


async def read_form(request: web.Request) -> dict[str, str]:
    body = await read_bytes(request, "application/x-www-form-urlencoded", MAX_JSON_BYTES)
    return dict(parse_qsl(body.decode(errors="replace")))


def from_fields(fields: dict[str, str], kind: type[Body]) -> Body:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise _refusal(error, kind) from None


def _refusal(error: ValidationError, kind: type[Strict]) -> Problem:
    return Problem(400, "; ".join(_explained(detail, kind) for detail in error.errors()[:5]))


def _explained(detail: Any, kind: type[Strict]) -> str:
    field = str(detail["loc"][0])[:100] if detail["loc"] else ""
    if detail["type"] == "extra_forbidden":
        names = [info.alias or name for name, info in kind.model_fields.items()]
        return f"unknown field {field!r}; {nearest(field, names)}"
    return (f"{field}: " if field else "") + str(detail["msg"]).removeprefix("Value error, ")
