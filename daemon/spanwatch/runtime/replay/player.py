"""A judge on a simulated clock, for `replay` and `backtest`."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence

from msgspec.structs import replace

from spanwatch.pipeline.alerts.model import AlertEvent
from spanwatch.pipeline.alerts.mutes import in_maintenance
from spanwatch.pipeline.judging.inputs import AgentEvent, time_of
from spanwatch.rules.model import RuleSet
from spanwatch.runtime.wiring import new_judge
from spanwatch.settings import CoreSettings

DAY = 86400.0
TICK = 60.0
"""The judge ticks on each whole minute, so an agent's alerts do not depend on when anything else arrived."""
LONGEST_SILENCE = 30 * DAY
"""A longer gap in all of the input lies between two recordings, or comes from a wrong clock."""
_TICKED_SECONDS = 2 * DAY
"""Only this much of a gap is ticked through, and the rest is skipped."""


class Player:
    """A driver of one judge. Each method returns the alert events that have come about since the last call."""

    def __init__(self, rules: RuleSet, settings: CoreSettings) -> None:
        self.judge = new_judge(rules, settings)
        self._windows = rules.maintenance
        self._now: float | None = None

    def add(self, inputs: Sequence[AgentEvent], now: float) -> list[AlertEvent]:
        """Let time pass until `now`, when these inputs arrive."""
        events = self._pass_time(now)
        if inputs:
            self.judge.process_batch(now, sys.maxsize)
            # Alerts of the same instant must come in one order, whether the runs are from a file or a history.
            for each in sorted(inputs, key=lambda each: (time_of(each), each.agent)):
                self.judge.add(each, now)
        return events

    def end(self) -> list[AlertEvent]:
        """Judge what still waits without letting time pass, as the end of a recording is not silence."""
        self._now = None
        return self._marked(self.judge.flush())

    def _pass_time(self, until: float) -> list[AlertEvent]:
        events = self.end() if self._now is not None and until - self._now > LONGEST_SILENCE else []
        if self._now is not None and until // TICK > self._now // TICK:
            last = min(until, self._now + _TICKED_SECONDS)
            for minute in range(math.floor(self._now / TICK) + 1, math.floor(last / TICK) + 1):
                events += self._marked(self.judge.tick(minute * TICK))
        self._now = until if self._now is None else max(until, self._now)
        return events

    def _marked(self, events: list[AlertEvent]) -> list[AlertEvent]:
        return [
            replace(event, alert=replace(event.alert, muted=True))
            if in_maintenance(event.alert, self._windows, event.at)
            else event
            for event in events
        ]
