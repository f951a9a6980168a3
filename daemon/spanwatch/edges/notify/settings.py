"""The environment variables of delivery. Those of each notifier are derived from its `NotifierConfig`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import Field, SecretStr, create_model
from pydantic.fields import FieldInfo
from pydantic_settings import NoDecode

from spanwatch.edges.notify.config import NotifierConfig, SecretSource, Variable
from spanwatch.edges.notify.links import LinkSettings
from spanwatch.edges.notify.outbox import DEFAULT_LIMIT
from spanwatch.edges.notify.registry import NOTIFIERS
from spanwatch.rules.base import Severity
from spanwatch.settings import PREFIX, Seconds


def setting_names(config: type[NotifierConfig]) -> dict[str, str]:
    """Map each key of a notifier to its field of `NotifySettings`."""
    return {key: f"{config.kind}_{_variable(field).name or key}" for key, field in config.model_fields.items()}


def _variable(field: FieldInfo) -> Variable:
    return next((item for item in field.metadata if isinstance(item, Variable)), Variable())


def _fields(config: type[NotifierConfig]) -> Iterator[tuple[str, Any]]:
    for key, name in setting_names(config).items():
        field = config.model_fields[key]
        if SecretSource in (field.annotation, *get_args(field.annotation)):
            yield name, (SecretStr | None, Field(None, description=field.description))
            yield f"{name}_file", (Path | None, Field(None, description=f"A file that holds `{PREFIX}{name.upper()}`."))
            continue
        annotation, default = _variable(field).type or field.rebuild_annotation(), field.default
        if field.is_required():
            annotation, default = annotation | None, None
        yield name, (Annotated[annotation, NoDecode], Field(default, description=field.description, repr=field.repr))
    description = f"The lowest severity sent to {config.title}."
    yield f"{config.kind}_min_severity", (Severity, Field(config.default_min_severity, description=description))


_NotifierSettings: Any = create_model(
    "NotifierSettings", __base__=LinkSettings, **dict(field for config in NOTIFIERS for field in _fields(config))
)


class NotifySettings(_NotifierSettings):
    """The settings of one receiver of each kind, and those that all receivers share."""

    receivers: Path | None = None
    """A YAML file of further receivers, chosen by severity and labels."""
    notify_timeout: Annotated[Seconds, Field(gt=0)] = 10.0
    """How long a receiver may take to answer."""
    outbox_limit: Annotated[int, Field(ge=1)] = DEFAULT_LIMIT
    """How many notifications may wait for one receiver; on Kafka, in each partition."""
