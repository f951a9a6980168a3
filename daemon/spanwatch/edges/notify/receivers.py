"""Build the receivers that the environment and the receivers file describe."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, create_model, model_validator

from spanwatch.edges.notify.config import NotifierConfig, SecretSource
from spanwatch.edges.notify.links import Links
from spanwatch.edges.notify.notifier import Notifier
from spanwatch.edges.notify.registry import NOTIFIERS
from spanwatch.edges.notify.settings import NotifySettings, setting_names
from spanwatch.errors import UserError
from spanwatch.pipeline.alerts.model import SEVERITY_RANK, Alert
from spanwatch.rules.base import Severity, Strict, Texts, matches
from spanwatch.rules.document import Document, DocumentError
from spanwatch.secrets import Secret, secret_of
from spanwatch.settings import PREFIX


@dataclass(frozen=True)
class Receiver:
    """A notification target: a notifier, and the alerts that it is for."""

    name: str
    """Its queue is stored under this name."""
    notifier: Notifier
    min_severity: Severity = "info"
    match: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def wants(self, alert: Alert) -> bool:
        return SEVERITY_RANK[alert.severity] >= SEVERITY_RANK[self.min_severity] and all(
            matches(alert.labels.get(label, ""), patterns) for label, patterns in self.match.items()
        )


class _Routing(Strict):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=100)]
    min_severity: Severity | None = None
    match: dict[str, Texts] = Field(default_factory=dict)

    @property
    def configs(self) -> list[NotifierConfig]:
        return [value for _, value in self if isinstance(value, NotifierConfig)]

    @model_validator(mode="after")
    def _has_one_notifier(self) -> Self:
        if len(self.configs) != 1:
            *others, last = (repr(config.kind) for config in NOTIFIERS)
            raise ValueError(f"a receiver needs exactly one of {', '.join(others)} and {last}")
        return self


_NOTIFIER_KEYS: dict[str, Any] = {config.kind: (config | None, None) for config in NOTIFIERS}
ReceiverEntry = create_model("ReceiverEntry", __base__=_Routing, **_NOTIFIER_KEYS)


class ReceiversFile(Strict):
    version: Literal[1]
    receivers: tuple[ReceiverEntry, ...] | None = None


def load_receivers(
    settings: NotifySettings, links: Links, guard: Callable[[], AbstractContextManager[object]] = nullcontext
) -> list[Receiver]:
    """Raises `UserError` for a wrong setting or secret, so that it stops the start and not the first page.

    Each receiver is built within `guard`, and is left out if that swallows its error.
    """
    receivers, names = [], set()
    for kind in NOTIFIERS:
        if any(getattr(settings, _enabling_setting(kind) + suffix, None) for suffix in ("", "_file")):
            names.add(kind.kind)
            with guard():
                receivers.append(_from_environment(kind, settings, links))
    if settings.receivers is None:
        return receivers
    document = Document.read(settings.receivers)
    entries: tuple[_Routing, ...] = document.validate(ReceiversFile).receivers or ()
    for index, entry in enumerate(entries):
        if entry.name in names:
            message = f"the name {entry.name!r} is taken, in this file or by a receiver from the environment"
            raise DocumentError(document.problem(("receivers", index, "name"), message))
        names.add(entry.name)
        [config], folder = entry.configs, settings.receivers.parent
        with guard():
            secrets = {
                key: source.locate(document.problem(("receivers", index, config.kind, key), key), folder)
                for key, source in config
                if isinstance(source, SecretSource)
            }
            min_severity = entry.min_severity or config.default_min_severity
            receivers.append(Receiver(entry.name, _build(config, secrets, links), min_severity, entry.match))
    return receivers


def enabling_variables() -> list[str]:
    """For each notifier, the variable that switches it on."""
    return [PREFIX + _enabling_setting(config).upper() for config in NOTIFIERS]


def _enabling_setting(config: type[NotifierConfig]) -> str:
    return next(name for key, name in setting_names(config).items() if config.model_fields[key].is_required())


def _build(config: NotifierConfig, secrets: Mapping[str, Secret], links: Links) -> Notifier:
    for secret in secrets.values():
        secret.read()
    return config.build(secrets, links)


def _from_environment(config: type[NotifierConfig], settings: NotifySettings, links: Links) -> Receiver:
    """Write the variables as the receivers file would hold them, and validate them with the same model."""
    values, names = settings.model_dump(), setting_names(config)
    entry, secrets = {}, {}
    for key, name in names.items():
        if f"{name}_file" not in values:
            entry[key] = values[name]
        elif secret := secret_of(PREFIX + name.upper(), values[name], values[f"{name}_file"]):
            secrets[key], entry[key] = secret, {"env": secret.origin}
    try:
        notifier = _build(config.model_validate(entry), secrets, links)
    except ValidationError as error:
        raise UserError(_naming_variables(error, names)) from None
    return Receiver(config.kind, notifier, values[f"{config.kind}_min_severity"])


def _naming_variables(error: ValidationError, names: Mapping[str, str]) -> str:
    """The first problem, with each key replaced by its variable. It never repeats a value, which may be a secret."""
    problem = error.errors()[0]
    place = ", ".join(f"item {part + 1}" if isinstance(part, int) else repr(part) for part in problem["loc"])
    text = (f"{place}: " if place else "") + problem["msg"].removeprefix("Value error, ")
    for key, name in names.items():
        text = text.replace(repr(key), PREFIX + name.upper())
    return text
