"""Play a drill through a running daemon, to its receivers.

Each fault is a drill of its own, which the daemon judges in scratch state. Runs are dated in the past, so hours of
traffic go by in seconds.
"""

from __future__ import annotations

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

from spanwatch.edges.web.client import ApiClient, Json
from spanwatch.formatting import counted
from spanwatch.tools.drill.delivery import Deliveries
from spanwatch.tools.drill.exporter import Exporter
from spanwatch.tools.drill.fault import Fault
from spanwatch.tools.drill.plan import Plan
from spanwatch.tools.drill.results import Firing, Result, conclude
from spanwatch.tools.drill.spans import export_request

RUNS_PER_REQUEST = 50
ALERTMANAGER_HOLD = 45.0
"""By default Alertmanager waits 30 s before it notifies, and never does for an alert that resolved meanwhile."""
_POLL_SECONDS = 0.5


class LiveDrill:
    """A drill of a running daemon. Call `play`, and then `end` even if that failed."""

    def __init__(self, plan: Plan, faults: Sequence[Fault], exporter: Exporter, api: ApiClient, timeout: float) -> None:
        self._plan, self._exporter, self._api, self._timeout = plan, exporter, api, timeout
        stamp = secrets.token_hex(4)
        self._drills = {f"{fault.name}-{stamp}": fault for fault in faults}
        self._started: list[str] = []
        self._before = self._after = Deliveries.parse(api.metrics())

    @property
    def undelivered(self) -> list[str]:
        """The receivers that refused an alert or have not taken one yet."""
        return self._after.failing_since(self._before)

    @property
    def default_hold(self) -> float:
        return ALERTMANAGER_HOLD if any("alertmanager" in name for name in self._after.receivers) else 0.0

    def play(self) -> list[Result]:
        for drill, fault in self._drills.items():
            if not self._plan.applies(fault):
                continue
            runs = [*self._plan.healthy, *self._plan.faulty(fault)]
            for start in range(0, len(runs), RUNS_PER_REQUEST):
                self._exporter.post(export_request(runs[start : start + RUNS_PER_REQUEST], drill))
                if not start:
                    self._started.append(drill)
        self._wait(lambda: all(result.result != "missed" for result in self._results()))
        self._wait(self._queues_are_empty)
        return self._results()

    def describe_delivery(self) -> Iterator[str]:
        if not self._after.receivers:
            yield "The daemon has no receivers, so the alerts went only to its log and status page."
        for name in self._after.receivers:
            if name in self.undelivered:
                yield f"Receiver {name} did NOT take the alerts; see the daemon's log."
            elif taken := self._after.sent[name] - self._before.sent[name]:
                yield f"Receiver {name} took {counted(taken, 'notification')}."
            else:
                yield f"Receiver {name} is UNPROVEN: it was sent nothing. Do its min_severity and match fit?"

    def end(self, passed: bool) -> None:
        for drill in self._started:
            self._api.end_drill(self._plan.pool.agent, drill, passed)

    def _wait(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + self._timeout
        while not condition() and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)

    def _queues_are_empty(self) -> bool:
        self._after = Deliveries.parse(self._api.metrics())
        return not self._after.pending.total()

    def _results(self) -> list[Result]:
        alerts = self._api.alerts(status="all", agent=self._plan.pool.agent.name)
        results = []
        for drill, fault in self._drills.items():
            seen = [each for alert in alerts if alert["drill"] == drill for each in self._firings(alert, fault)]
            with_fault = [firing for firing in seen if firing.after_runs]
            results.append(conclude(self._plan, fault, with_fault, [each for each in seen if not each.after_runs]))
        return results

    def _firings(self, alert: Json, fault: Fault) -> Iterator[Firing]:
        if alert["shadow"]:
            return
        pages = alert["severity"] != "info"
        for part in (alert, *alert["evidence"]):
            # The API does not say when a rule joined an alert: it was no earlier than either of these times.
            at = max(datetime.fromisoformat(text).timestamp() for text in (alert["fired_at"], part["since"]))
            yield Firing(
                self._plan.faulty_runs_by(at, fault.pace), part["rule"], part["detector"], pages, alert["headline"]
            )
