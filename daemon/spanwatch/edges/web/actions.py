"""Carry out what people do about alerts, whether they use the API or a button."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatchcase

import structlog

from spanwatch.edges.web import lookup
from spanwatch.edges.web.bodies import ActionBody, MuteBody
from spanwatch.edges.web.problem import Problem
from spanwatch.errors import UserError
from spanwatch.formatting import printable, words
from spanwatch.interfaces import Overloaded, Runtime
from spanwatch.pipeline.alerts.model import ActionKind, Alert
from spanwatch.pipeline.alerts.mutes import Mute, new_mute
from spanwatch.pipeline.judging.inputs import Act
from spanwatch.rules.model import RuleSet

VERBS: dict[str, ActionKind] = {"ack": "acknowledge", "accept": "accept", "false-alarm": "false_alarm"}
"""The last part of each route, which is also the command's name."""
VERB_PATTERN = "{verb:" + "|".join(VERBS) + "}"

_log = structlog.get_logger()


class Actions:
    """`patience` is how many seconds a caller is kept waiting for its action to show."""

    def __init__(
        self, runtime: Runtime, rules: Callable[[], RuleSet], clock: Callable[[], float], patience: float
    ) -> None:
        self._runtime = runtime
        self._rules = rules
        self._clock = clock
        self._patience = patience

    async def act(self, alert_id: str, kind: ActionKind, body: ActionBody) -> tuple[Alert, bool]:
        """Return the alert, and whether it already shows the action. If not, the action is stored and will show."""
        alert = await lookup.find_alert(self._runtime, alert_id)
        if kind == "accept" and alert.resolution not in (None, "accepted"):
            raise Problem(409, f"the alert has ended ({words(str(alert.resolution))}), so there is nothing to accept")
        (alert,), shows = await self._send([alert], kind, body)
        return alert, shows

    async def acknowledge_all(self, incident_id: str, body: ActionBody) -> tuple[list[Alert], bool]:
        """Acknowledge the firing alerts of a fleet incident."""
        incident = await lookup.find_incident(self._runtime, incident_id)
        members = {member.alert_id for member in incident.members}
        firing = [alert for alert in await self._runtime.alerts() if alert.id in members and alert.resolved_at is None]
        return await self._send(firing, "acknowledge", body)

    async def mute(self, body: MuteBody) -> Mute:
        names = [rule.name for rule in self._rules().rules]
        if body.rule and not any(fnmatchcase(name, body.rule.strip()) for name in names):
            raise lookup.unknown("rule", body.rule, names)
        try:
            mute = new_mute(body.agent, body.for_, self._clock(), body.rule, body.comment, body.by, body.environment)
            await self._runtime.add_mute(mute)
        except UserError as error:
            raise Problem(400, str(error)) from None
        return mute

    async def unmute(self, mute_id: str, by: str) -> Mute:
        mute = next((mute for mute in await self._runtime.mutes() if mute.id == mute_id), None)
        if mute is None or not await self._runtime.remove_mute(mute_id, by):
            raise Problem(404, f"no mute has the id {mute_id[:100]!r}; it may have ended")
        return mute.removed(by, self._clock())

    async def _send(self, alerts: list[Alert], kind: ActionKind, body: ActionBody) -> tuple[list[Alert], bool]:
        commands = [Act(agent=a.agent, alert_id=a.id, kind=kind, by=body.by, comment=body.comment) for a in alerts]
        await asyncio.gather(*map(self._runtime.send_command, commands))
        for alert in alerts:
            _log.info("alert action", action=kind, alert=alert.id, by=printable(body.by))
        # The action is stored by now, so a slow or failing read must not make it look refused.
        with suppress(TimeoutError, Overloaded):
            async with asyncio.timeout(self._patience):
                pause = 0.02
                while True:
                    latest = {alert.id: alert for alert in await self._runtime.alerts()}
                    alerts = [latest.get(alert.id, alert) for alert in alerts]
                    if all(_shows(alert, kind, body) for alert in alerts):
                        return alerts, True
                    await asyncio.sleep(pause := min(2 * pause, 0.5))
        return alerts, False


def _shows(alert: Alert, kind: ActionKind, body: ActionBody) -> bool:
    if kind == "accept":
        return alert.resolved_at is not None
    return any((each.kind, each.by, each.comment) == (kind, body.by, body.comment) for each in alert.actions)
