"""Send a made-up alert straight to receivers, to prove their settings."""

from __future__ import annotations

import asyncio
import secrets
import time
from collections.abc import Mapping

from msgspec.structs import replace

from spanwatch.edges.notify.entry import Entry
from spanwatch.edges.notify.notifier import Repeater
from spanwatch.edges.notify.receivers import Receiver
from spanwatch.edges.notify.transport import DeliveryError, Transport
from spanwatch.errors import UserError
from spanwatch.pipeline.alerts.model import Alert, AlertEvent, Status
from spanwatch.rules.base import Severity, nearest
from spanwatch_detectors.facts import AgentKey

NAME = "notify-test"


def sample_alert(severity: Severity, labels: Mapping[str, str], now: float) -> Alert:
    """The alert is marked as a drill, so that whatever acts on alerts can leave it alone."""
    headline = "This is a test notification from spanwatch. Nothing is wrong."
    labels = {"alertname": NAME, "rule": NAME, "agent": "spanwatch", **labels, "severity": severity, "drill": NAME}
    return Alert(
        id=secrets.token_hex(8),
        rule=NAME,
        detector="test",
        detectors=("test",),
        severity=severity,
        agent=AgentKey(labels["agent"], labels.get("environment", ""), labels.get("service_namespace", "")),
        labels=labels,
        task_types=(),
        headline=headline,
        summary=headline,
        trace_ids=(secrets.token_hex(16),),
        since=now,
        fired_at=now,
        drill=NAME,
    )


def receivers_named(receivers: list[Receiver], names: list[str]) -> list[Receiver]:
    known = [receiver.name for receiver in receivers]
    for name in names:
        if name not in known:
            raise UserError(f"--receiver: none is named {name!r}; {nearest(name, known)}")
    return [receiver for receiver in receivers if receiver.name in names]


async def try_receiver(receiver: Receiver, alert: Alert, hold: float, request_timeout: float) -> str | None:
    """Fire the alert and resolve it after `hold` seconds, without retries. Returns what went wrong, if anything."""
    notifier = receiver.notifier
    member_failures: list[str] = []
    async with Transport(request_timeout, member_failures.append) as transport:
        try:
            await notifier.send(_entry("firing", alert), transport, time.time())
            # In Alertmanager the alert is left to expire, since one that resolves within group_wait reaches nobody.
            if not isinstance(notifier, Repeater):
                await asyncio.sleep(max(hold, notifier.spacing))
                await notifier.send(_entry("resolved", alert), transport, time.time())
        except (DeliveryError, UserError) as error:
            return "; ".join(member_failures) or str(error)
        await transport.settle()
    return "; ".join(member_failures) or None


def _entry(status: Status, alert: Alert) -> Entry:
    now = time.time()
    if status == "resolved":
        alert = replace(alert, resolved_at=now, resolution="expired")
    return Entry(0, now, AlertEvent(status, now, alert), may_add_labels=True)
