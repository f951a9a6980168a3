"""How a notifier declares its settings: once, for both the receivers file and the environment."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import Field, PlainSerializer, model_validator

from spanwatch.edges.notify.links import Links, check_url
from spanwatch.edges.notify.notifier import Notifier
from spanwatch.edges.notify.queues import MAX_MIN_DURATION
from spanwatch.errors import UserError
from spanwatch.rules.base import Duration, Severity, Strict
from spanwatch.secrets import Secret
from spanwatch.settings import Seconds


class NotifierConfig(Strict):
    """The settings of one kind of notifier.

    Each field is a key under `kind` in the receivers file, and also the variable SPANWATCH_<KIND>_<KEY>, which the
    field's docstring describes on the settings page. A `SecretSource` field has a `_FILE` variable too.
    """

    kind: ClassVar[str]
    title: ClassVar[str]
    """What the settings page calls it."""
    default_min_severity: ClassVar[Severity] = "info"

    @abstractmethod
    def build(self, secrets: Mapping[str, Secret], links: Links) -> Notifier:
        """`secrets` holds each secret that is set, by its key. Raises `UserError` for one that is malformed."""


@dataclass(frozen=True)
class Variable:
    """An annotation for a key whose environment variable has another name or type than the key."""

    name: str | None = None
    type: Any = None


# A variable may be a bare number of seconds, whereas the receivers file wants a unit.
WITH_UNIT = PlainSerializer(lambda seconds: f"{seconds:f}s")
MinSeconds = Annotated[Seconds, Field(ge=0, le=MAX_MIN_DURATION), WITH_UNIT]
MinDuration = Annotated[Duration, Field(le=MAX_MIN_DURATION), Variable(type=MinSeconds)]


class VariableMissing(UserError):
    """The variable of a secret does not exist. In Kubernetes its Secret may be still to come."""

    def __init__(self, message: str, variable: str | None) -> None:
        super().__init__(message)
        self.variable = variable


class SecretSource(Strict):
    """The place of a secret, which a receivers file names in place of the value."""

    env: str | None = None
    file: Path | None = None

    @model_validator(mode="before")
    @classmethod
    def _names_one_place(cls, value: Any) -> Any:
        if not isinstance(value, dict) or [key for key in value if value[key]] not in (["env"], ["file"]):
            raise ValueError("a secret is written as {env: NAME} or {file: PATH}, never as its value")
        return value

    def locate(self, origin: str, folder: Path) -> Secret:
        if self.file is not None:
            return Secret(origin, folder / self.file)
        if not (value := os.environ.get(self.env or "")):
            message = f"{origin}: the environment variable that it names is not set"
            raise VariableMissing(message, self.env) if value is None else UserError(message)
        return Secret(origin, value)


def require_url(secret: Secret) -> Secret:
    try:
        check_url(secret.read())
    except ValueError as error:
        raise UserError(f"{secret.origin}: {error}") from None
    return secret
