"""Receivers: a notifier, and the alerts that it is for. From the environment and from a receivers file."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from spanwatch.edges.notify.alertmanager import Alertmanager, check_member_url
from spanwatch.edges.notify.links import Links, Url, check_url
from spanwatch.edges.notify.notifier import Notifier
from spanwatch.edges.notify.pagerduty import KEY_LENGTH, PagerDuty
from spanwatch.edges.notify.secret import SecretSource
from spanwatch.edges.notify.settings import PAGERDUTY_URL, RESEND_INTERVAL, NotifySettings
from spanwatch.edges.notify.slack import Slack
from spanwatch.edges.notify.webhook import Webhook, signing_key
from spanwatch.errors import UserError
from spanwatch.pipeline.alerts.model import SEVERITY_RANK, Alert
from spanwatch.rules.base import Duration, Severity, Strict, Texts, matches
from spanwatch.rules.document import Document, DocumentError, Location
from spanwatch.secrets import Secret
from spanwatch.settings import PREFIX

Locate = Callable[[str, SecretSource], Secret]
"""Finds the secret that a key of the receivers file names."""


@dataclass(frozen=True)
class Receiver:
    name: str
    """Its queue is stored under this name."""
    notifier: Notifier
    min_severity: Severity = "info"
    match: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def wants(self, alert: Alert) -> bool:
        return SEVERITY_RANK[alert.severity] >= SEVERITY_RANK[self.min_severity] and all(
            matches(alert.labels.get(label, ""), patterns) for label, patterns in self.match.items()
        )


class AlertmanagerEntry(Strict):
    urls: Annotated[Texts, Field(min_length=1), AfterValidator(lambda urls: tuple(map(check_member_url, urls)))]
    username: str | None = None
    password: SecretSource | None = None
    token: SecretSource | None = None
    resend_interval: Annotated[Duration, Field(gt=0)] = RESEND_INTERVAL

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        if (self.username is None) != (self.password is None) or (self.password and self.token):
            raise ValueError("give 'username' with 'password', or 'token', or neither")
        return self

    def build(self, locate: Locate, links: Links) -> Notifier:
        password = locate("password", self.password) if self.password else None
        token = locate("token", self.token) if self.token else None
        return Alertmanager(self.urls, links, self.resend_interval, self.username, password, token)


class SlackEntry(Strict):
    url: SecretSource

    def build(self, locate: Locate, links: Links) -> Notifier:
        return Slack(_holding_url(locate("url", self.url)), links)


class PagerDutyEntry(Strict):
    routing_key: SecretSource
    url: Url = PAGERDUTY_URL

    def build(self, locate: Locate, links: Links) -> Notifier:
        return PagerDuty(_holding_routing_key(locate("routing_key", self.routing_key)), self.url, links)


class WebhookEntry(Strict):
    url: SecretSource
    secret: SecretSource | None = None

    def build(self, locate: Locate, links: Links) -> Notifier:
        secret = _holding_signing_key(locate("secret", self.secret)) if self.secret else None
        return Webhook(_holding_url(locate("url", self.url)), secret, links)


class ReceiverEntry(Strict):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=100)]
    min_severity: Severity | None = None
    match: dict[str, Texts] = Field(default_factory=dict)

    alertmanager: AlertmanagerEntry | None = None
    slack: SlackEntry | None = None
    pagerduty: PagerDutyEntry | None = None
    webhook: WebhookEntry | None = None

    @property
    def kinds(self) -> list[str]:
        return [key for key, value in self if isinstance(value, Strict)]

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        if len(self.kinds) != 1:
            raise ValueError("a receiver needs exactly one of 'alertmanager', 'slack', 'pagerduty' and 'webhook'")
        return self


class ReceiversFile(Strict):
    version: Literal[1]
    receivers: tuple[ReceiverEntry, ...] | None = None


def load_receivers(settings: NotifySettings, links: Links) -> list[Receiver]:
    """Reads every secret once, so that a wrong one stops the start and not the first page. Raises `UserError`."""
    receivers = list(_from_environment(settings, links))
    if settings.receivers is None:
        return receivers
    document = Document.read(settings.receivers)
    for index, entry in enumerate(document.validate(ReceiversFile).receivers or ()):
        if any(receiver.name == entry.name for receiver in receivers):
            message = f"the name {entry.name!r} is taken, in this file or by a receiver from the environment"
            raise DocumentError(document.problem(("receivers", index, "name"), message))
        [kind] = entry.kinds
        locate = partial(_locate, document, ("receivers", index, kind))
        min_severity = entry.min_severity or ("warning" if entry.pagerduty else "info")
        receivers.append(Receiver(entry.name, getattr(entry, kind).build(locate, links), min_severity, entry.match))
    return receivers


def _locate(document: Document, place: Location, key: str, source: SecretSource) -> Secret:
    secret = source.locate(document.problem((*place, key), key), Path(document.name).parent)
    secret.read()
    return secret


def _from_environment(settings: NotifySettings, links: Links) -> Iterator[Receiver]:
    if settings.alertmanager_urls:
        yield Receiver("alertmanager", _alertmanager(settings, links), settings.alertmanager_min_severity)
    if url := _secret(settings, "slack_webhook_url"):
        yield Receiver("slack", Slack(_holding_url(url), links), settings.slack_min_severity)
    if key := _secret(settings, "pagerduty_routing_key"):
        pagerduty = PagerDuty(_holding_routing_key(key), settings.pagerduty_url, links)
        yield Receiver("pagerduty", pagerduty, settings.pagerduty_min_severity)
    if url := _secret(settings, "webhook_url"):
        secret = _secret(settings, "webhook_secret")
        webhook = Webhook(_holding_url(url), secret and _holding_signing_key(secret), links)
        yield Receiver("webhook", webhook, settings.webhook_min_severity)


def _alertmanager(settings: NotifySettings, links: Links) -> Alertmanager:
    for number, url in enumerate(settings.alertmanager_urls, 1):
        try:
            check_member_url(url)
        except ValueError as error:
            raise UserError(f"{PREFIX}ALERTMANAGER_URLS, item {number}: {error}") from None
    username = settings.alertmanager_username
    password, token = _secret(settings, "alertmanager_password"), _secret(settings, "alertmanager_token")
    if (username is None) != (password is None) or (password and token):
        raise UserError(f"set {PREFIX}ALERTMANAGER_USERNAME with its _PASSWORD, or {PREFIX}ALERTMANAGER_TOKEN alone")
    return Alertmanager(
        settings.alertmanager_urls, links, settings.alertmanager_resend_interval, username, password, token
    )


def _secret(settings: NotifySettings, name: str) -> Secret | None:
    variable = PREFIX + name.upper()
    value: SecretStr | None = getattr(settings, name)
    path: Path | None = getattr(settings, f"{name}_file")
    if value and path:
        raise UserError(f"set {variable} or {variable}_FILE, not both")
    if path:
        secret = Secret(f"{variable}_FILE", path)
    elif value:
        secret = Secret(variable, value.get_secret_value())
    else:
        return None
    secret.read()
    return secret


def _holding_url(secret: Secret) -> Secret:
    try:
        check_url(secret.read())
    except ValueError as error:
        raise UserError(f"{secret.origin}: {error}") from None
    return secret


def _holding_routing_key(secret: Secret) -> Secret:
    if (length := len(secret.read())) != KEY_LENGTH:
        raise UserError(f"{secret.origin}: an Events API v2 integration key has {KEY_LENGTH} characters, not {length}")
    return secret


def _holding_signing_key(secret: Secret) -> Secret:
    signing_key(secret)
    return secret
