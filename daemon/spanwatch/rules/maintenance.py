"""The `maintenance` section of a rule file: planned times in which nothing is sent and nothing is learnt."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PlainSerializer, WithJsonSchema, model_validator

from spanwatch.rules.base import Strict
from spanwatch.rules.match import Match
from spanwatch_detectors.facts import AgentKey


def _parse_time(value: Any) -> float:
    text = str(value).strip()
    try:
        time = datetime.fromisoformat(text.upper().replace(" UTC", "Z"))
    except ValueError:
        raise ValueError(f"{text[:40]!r} is not a time; write it like 2027-01-09T22:00:00Z") from None
    if time.tzinfo is None:
        raise ValueError(f"{text!r} needs a time zone; write it like {time.isoformat()}Z or {time.isoformat()}+01:00")
    return time.timestamp()


Time = Annotated[
    float,
    BeforeValidator(_parse_time),
    PlainSerializer(lambda at: datetime.fromtimestamp(at, UTC).isoformat(), when_used="json"),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]


class Maintenance(Strict):
    """A window of time in which nothing is sent about the runs that match, and nothing is learnt from them."""

    match: Match = Match()
    from_: Annotated[Time, Field(alias="from")]
    until: Time
    comment: str | None = None

    @model_validator(mode="after")
    def _ends_after_it_starts(self) -> Self:
        if self.until <= self.from_:
            raise ValueError("'until' must be later than 'from'")
        return self

    def covers(self, agent: AgentKey, at: float, task_type: str | None = None) -> bool:
        """Without a task type, whether it covers the whole agent."""
        return self.from_ <= at < self.until and self.match.covers(agent, task_type)
