"""Alertmanager's API v2. Like Prometheus, it posts to every member of a cluster and needs one to accept."""

from __future__ import annotations

import asyncio
import base64
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, Self
from weakref import WeakValueDictionary

import msgspec
from pydantic import AfterValidator, BeforeValidator, Field, model_validator
from yarl import URL

from spanwatch.edges.notify.alertmanager_timing import DEFAULT_TIME_TO_PAGE, time_to_page
from spanwatch.edges.notify.config import WITH_UNIT, MinDuration, MinSeconds, NotifierConfig, SecretSource, Variable
from spanwatch.edges.notify.entry import Entry
from spanwatch.edges.notify.links import Links, check_url
from spanwatch.edges.notify.message import line, message_of
from spanwatch.edges.notify.transport import DeliveryError, Transport
from spanwatch.errors import UserError
from spanwatch.formatting import rfc3339
from spanwatch.rules.base import Duration
from spanwatch.secrets import Secret
from spanwatch.settings import CommaList, Seconds

DISCOVER = "dns+"
ALERTS_PATH = "/api/v2/alerts"
STATUS_PATH = "/api/v2/status"
STATUS_SECONDS = 2.0
ASK_STATUS_EVERY = 300.0
BATCH = 64
MIN_LIFETIME = 300.0
"""How long Alertmanager keeps a firing alert that is not repeated: long enough for a restart or a rebalance."""
_OURS = {"filter": 'agent=~".+"'}


class _Held(msgspec.Struct, omit_defaults=True):
    """An alert that is firing in Alertmanager, with the fields that are posted back."""

    labels: dict[str, str]
    annotations: dict[str, str]
    starts: datetime = msgspec.field(name="startsAt")
    ends: datetime = msgspec.field(name="endsAt")
    url: str = msgspec.field(default="", name="generatorURL")


def check_member_url(url: str) -> str:
    check_url(url.removeprefix(DISCOVER))
    try:
        URL(url.removeprefix(DISCOVER))
    except ValueError:
        raise ValueError("expected a URL such as http://alertmanager:9093") from None
    return url


_Interval = Annotated[Seconds, Field(gt=0), WITH_UNIT]
_MemberUrls = Annotated[
    tuple[Annotated[str, AfterValidator(check_member_url)], ...],
    BeforeValidator(lambda urls: urls if isinstance(urls, list | tuple) else [urls]),
]


class AlertmanagerConfig(NotifierConfig):
    kind = "alertmanager"
    title = "Alertmanager"

    urls: Annotated[_MemberUrls, Field(min_length=1, repr=False), Variable(type=CommaList)]
    """Every member of the cluster, separated by commas. `dns+http://name:9093` means each address of the name."""
    username: str | None = None
    """For basic authentication."""
    password: SecretSource | None = None
    """For basic authentication."""
    token: SecretSource | None = None
    """A bearer token."""
    resend_interval: Annotated[Duration, Field(gt=0), Variable(type=_Interval)] = 60.0
    """How often firing alerts are posted again."""
    min_duration: Annotated[MinDuration | None, Variable(type=MinSeconds | None)] = None
    """The least time for which an alert stays up. Unset, it follows `group_wait` and `group_interval` there."""

    @model_validator(mode="after")
    def _has_one_credential(self) -> Self:
        if (self.username is None) != (self.password is None) or (self.password and self.token):
            raise ValueError("give 'username' with 'password', or 'token', or neither")
        return self

    def build(self, secrets: Mapping[str, Secret], links: Links) -> Alertmanager:
        password, token = secrets.get("password"), secrets.get("token")
        return Alertmanager(self.urls, links, self.resend_interval, self.username, password, token, self.min_duration)


@dataclass
class Alertmanager:
    urls: Sequence[str] = field(repr=False)
    links: Links
    resend_interval: float
    username: str | None = None
    password: Secret | None = None
    token: Secret | None = None
    min_duration: float | None = None
    spacing: float = 0.0
    is_pager: bool = False
    takes_acknowledgements: bool = True
    _time_to_page: float = DEFAULT_TIME_TO_PAGE
    _asked_at: float | None = None
    _member_locks: WeakValueDictionary[URL, asyncio.Lock] = field(default_factory=WeakValueDictionary, repr=False)

    async def time_to_page(self, transport: Transport, now: float) -> float:
        if self.min_duration is not None:
            return self.min_duration
        if self._asked_at is None or not 0 <= now - self._asked_at < ASK_STATUS_EVERY:
            self._asked_at = now
            with suppress(TimeoutError, UserError):
                async with asyncio.timeout(STATUS_SECONDS):
                    await self._read_status(transport)
        return self._time_to_page

    async def _read_status(self, transport: Transport) -> None:
        headers = self._authorization()
        for text in self.urls:
            status = await transport.get(str(_endpoint(text, STATUS_PATH, headers)), headers)
            if status and (seconds := time_to_page(status)) is not None:
                self._time_to_page = seconds
                return

    async def send(self, entry: Entry, transport: Transport, now: float) -> None:
        await self.repeat([entry], transport, now)

    async def repeat(self, entries: Sequence[Entry], transport: Transport, now: float) -> None:
        await self._post([self._postable_alert(entry, now) for entry in entries], transport)

    async def adopt(self, transport: Transport, now: float) -> None:
        headers = self._authorization()
        # An alert that has missed two repeats has no owner who could be resolving it at this moment.
        overdue = now + self._lifetime - 2 * self.resend_interval
        for text in self.urls:
            listed = await transport.get(str(_endpoint(text, ALERTS_PATH, headers).with_query(_OURS)), headers)
            with suppress(msgspec.DecodeError):
                held = msgspec.json.decode(listed or b"", type=list[_Held])
                orphans = [each for each in held if "alert_id" in each.annotations and each.ends.timestamp() < overdue]
                ends = {"endsAt": rfc3339(now + self._lifetime)}
                await self._post([msgspec.to_builtins(each) | ends for each in orphans], transport)
                return

    @property
    def _lifetime(self) -> float:
        return max(MIN_LIFETIME, 4 * self.resend_interval)

    async def _post(self, alerts: Sequence[dict[str, Any]], transport: Transport) -> None:
        refusal = None
        for start in range(0, len(alerts), BATCH):
            body = msgspec.json.encode(alerts[start : start + BATCH])
            headers = self._authorization()
            posts = [transport.spawn(self._post_to_url(url, body, headers, transport)) for url in self.urls]
            if error := await _unless_one_accepts(posts):
                if error.retry:
                    raise error
                refusal = error
        if refusal:
            raise refusal

    def _postable_alert(self, entry: Entry, now: float) -> dict[str, Any]:
        alert, message = entry.event.alert, message_of(entry.event.alert, self.links)
        # Alertmanager compares both times with its own clock, while event time may be far behind or ahead.
        queued_at = min(entry.queued_at, now)
        annotations = {
            "summary": message.title,
            "description": message.summary,
            "evidence": "\n".join(message.evidence),
            "figures": "\n".join(message.figures),
            "quotes": "\n".join(message.quotes),
            "changes": "\n".join(message.changes),
            "advice": message.advice,
            "accept": message.accept_command,
            "acknowledged_by": message.acknowledged_by,
            "since": rfc3339(alert.since),
            "detectors": ", ".join(alert.detectors),
            "task_types": message.task_types,
            "trace_ids": ", ".join(message.traces),
            "trace_urls": "\n".join(url for url in message.traces.values() if url),
            "runbook_url": message.runbook,
            "resolution": message.resolution,
            "alert_id": alert.id,
        }
        return {
            "labels": _labels(entry),
            "annotations": {name: value for name, value in annotations.items() if value},
            "startsAt": rfc3339(min(alert.fired_at, queued_at)),
            "endsAt": rfc3339(queued_at if entry.event.status == "resolved" else now + self._lifetime),
        } | ({"generatorURL": message.alert_page} if message.alert_page else {})

    def _authorization(self) -> dict[str, str]:
        if self.token:
            return {"Authorization": f"Bearer {self.token.read()}"}
        if self.username and self.password:
            pair = f"{self.username}:{self.password.read()}"
            return {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}
        return {}

    async def _post_to_url(
        self, text: str, body: bytes, headers: dict[str, str], transport: Transport
    ) -> DeliveryError | None:
        url = _endpoint(text, ALERTS_PATH, headers)
        if not text.startswith(DISCOVER):
            return await self._post_to_member(url, body, headers, transport)
        try:
            members = [url.with_host(address) for address in await transport.addresses(url.host or "")]
        except DeliveryError as error:
            transport.on_member_failure(f"{url.host}: {error}")
            return error
        headers = headers | {"Host": url.host_port_subcomponent or ""}
        return await _unless_one_accepts(
            [transport.spawn(self._post_to_member(member, body, headers, transport, url.host)) for member in members]
        )

    async def _post_to_member(
        self, url: URL, body: bytes, headers: dict[str, str], transport: Transport, host: str | None = None
    ) -> DeliveryError | None:
        # A slow member gets its posts in order, and what it misses comes with the next resend.
        lock = self._member_locks.setdefault(url, asyncio.Lock())
        try:
            async with asyncio.timeout(transport.timeout), lock:
                await transport.post(str(url), body, headers, host)
        except TimeoutError:
            failure = DeliveryError(f"no answer within {transport.timeout:g} s", retry=True)
        except DeliveryError as error:
            failure = error
        else:
            return None
        if host or len(self.urls) > 1:
            transport.on_member_failure(f"{url.host_port_subcomponent}: {failure}")
        return failure


def _endpoint(text: str, path: str, headers: Mapping[str, str]) -> URL:
    url = URL(text.removeprefix(DISCOVER))
    url = url.with_path(url.path.rstrip("/").removesuffix(ALERTS_PATH) + path)
    return url.with_user(None) if headers else url


def _labels(entry: Entry) -> dict[str, str]:
    alert = entry.event.alert
    labels = {name: line(value) for name, value in alert.labels.items() if value}
    # kube-prometheus-stack lets an alert inhibit all less severe ones with its alertname and namespace, of any agent.
    if entry.may_add_labels and alert.severity != "warning":
        labels.setdefault("namespace", f"spanwatch-{alert.severity}")
    return labels


async def _unless_one_accepts(posts: Sequence[asyncio.Task[DeliveryError | None]]) -> DeliveryError | None:
    """Return None as soon as one post succeeds, leaving the others to run. Else prefer an error that can be retried."""
    errors = []
    for post in asyncio.as_completed(posts):
        if (error := await post) is None:
            return None
        errors.append(error)
    return max(errors, key=lambda error: error.retry)
