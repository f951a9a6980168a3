"""Judge kept runs under two sets of rules, and say what the new ones would change."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from spanwatch.pipeline.alerts.model import Alert, AlertEvent
from spanwatch.pipeline.judging.inputs import AgentEvent
from spanwatch.pipeline.judging.judge import Judge
from spanwatch.rules.model import RuleSet
from spanwatch.runtime.replay.comparison import Comparison, compare, final_alerts
from spanwatch.tools.backtest.changes import judge_alike
from spanwatch.tools.backtest.kept_runs import KeptRuns
from spanwatch.tools.backtest.playing import play
from spanwatch.tools.backtest.reported import ReportedAlert, is_page
from spanwatch.tools.backtest.untested import Inputs, Untested
from spanwatch.tools.backtest.warm_up import WarmUp
from spanwatch_detectors.facts import AgentKey, RunFacts

Progress = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]
"""Takes a task and its number of events, and gives a function that counts them off."""


@dataclass(frozen=True)
class Result:
    events: list[AlertEvent]
    """Of the alerts that fire within the period under the new rules."""
    judge: Judge
    comparison: Comparison
    untested: list[Untested]
    warm_up: WarmUp
    lost: list[ReportedAlert]
    """The acknowledged alerts that the old rules raise again, and the new ones do not."""
    unchecked: list[ReportedAlert]
    """Those that neither raises again, as when they fell in the warm-up."""

    @property
    def added_pages(self) -> int:
        changes = (each for each in self.comparison.differences if each.kind != "removed")
        return sum(is_page(each.alert) and not (each.old and is_page(each.old)) for each in changes)


class Backtest:
    """One comparison. Alerts count from `since`, and earlier runs are only learnt from."""

    def __init__(
        self, kept: KeptRuns, old: RuleSet, new: RuleSet, reported: Sequence[ReportedAlert], since: float = -math.inf
    ) -> None:
        self._kept, self._old, self._new, self._since = kept, old, new, since
        self._reported = [alert for alert in reported if alert.agent in kept.counts]

    def run(self, progress: Progress = lambda task, events: nullcontext(lambda events: None)) -> Result:
        inputs = Inputs(self._old, self._new, self._kept.counts)
        warm_up = WarmUp(self._since, inputs.changed)

        def note(judge: Judge, event: AgentEvent) -> None:
            advance(1)
            if isinstance(event, RunFacts):
                inputs.note(event)
                warm_up.note(judge, event)

        with progress("Judging", self._kept.counts.total()) as advance:
            played = play(self._kept, self._new, self._kept.counts, self._reported, note)
        new = self._in_period(played.events)
        old = self._old_events(new, progress)
        comparison = compare(old, new)
        lost, unchecked = self._check_real_alerts(final_alerts(old), final_alerts(new), comparison)
        return Result(new, played.judge, comparison, inputs.untested(played.judge), warm_up, lost, unchecked)

    def _old_events(self, new: list[AlertEvent], progress: Progress) -> list[AlertEvent]:
        """Judging is slow, so only the agents for which the old rules may give other alerts are judged again."""
        kept, again = self._kept, self._may_differ(final_alerts(new))
        old = [event for event in new if event.alert.agent not in again]
        if again:
            with progress("Judging under the old rules", sum(kept.counts[agent] for agent in again)) as advance:
                old += self._in_period(play(kept, self._old, again, self._reported, lambda *_: advance(1)).events)
        return old

    def _may_differ(self, new: list[Alert]) -> set[AgentKey]:
        """Nothing changes for an agent if the new rules give just what the daemon raised under the old ones."""
        kept, checksum, start = self._kept, self._old.checksum(), max(self._since, self._kept.first)
        raised = {(alert.agent, alert.essence) for alert in self._reported if alert.resolved_at >= start}
        differing = {agent for agent, _ in raised ^ {(alert.agent, ReportedAlert.of(alert).essence) for alert in new}}
        unknown = {agent for agent in kept.counts if kept.judged_under[agent] != {checksum}}
        return {agent for agent in differing | unknown if not judge_alike(self._old, self._new, agent)}

    def _in_period(self, events: list[AlertEvent]) -> list[AlertEvent]:
        over = {alert.id for alert in final_alerts(events) if (alert.resolved_at or math.inf) < self._since}
        return [event for event in events if event.alert.id not in over]

    def _check_real_alerts(
        self, old: list[Alert], new: list[Alert], comparison: Comparison
    ) -> tuple[list[ReportedAlert], list[ReportedAlert]]:
        lost, unchecked = list[ReportedAlert](), list[ReportedAlert]()
        for real in self._reported:
            if real.is_real and real.is_sent and real.resolved_at >= max(self._since, self._kept.first):
                before = [alert for alert in real.among(old) if _is_as_loud(alert, real)]
                after = _successors(real, before, new, comparison) if before else real.among(new)
                # An alert that dates its onset far back may overlap an incident that was over when it fired.
                end = max([real.resolved_at, *(alert.resolved_at or math.inf for alert in before)])
                if not any(_is_as_loud(alert, real) and alert.fired_at <= end for alert in after):
                    (lost if before else unchecked).append(real)
        return lost, unchecked


def _is_as_loud(alert: Alert, real: ReportedAlert) -> bool:
    return is_page(alert) or (real.severity == "info" and not alert.shadow)


def _successors(real: ReportedAlert, before: list[Alert], new: list[Alert], comparison: Comparison) -> Iterator[Alert]:
    """The alerts under the new rules that report a real incident. `before` are those under the old ones."""
    changed = {each.old.id: each for each in comparison.differences if each.old}
    for alert in before:
        if alert.id not in changed:
            yield alert
        elif changed[alert.id].kind != "removed":
            yield changed[alert.id].alert
    yield from (alert for alert in new if real.overlaps(alert) and real.shares_rule(alert))
    # Another rule may now report it, but not with an alert that was firing well before it began.
    earliest = real.since - (real.fired_at - real.since)
    added = (each.alert for each in comparison.differences if each.kind == "added")
    yield from (alert for alert in added if real.overlaps(alert) and alert.fired_at >= earliest)
