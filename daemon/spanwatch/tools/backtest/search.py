"""Search the kept runs for the smallest change of the rules that removes a false alarm and keeps the other alerts."""

from __future__ import annotations

import glob
import math
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass

from spanwatch.errors import UserError
from spanwatch.pipeline.alerts.model import SEVERITY_RANK, Alert, Evidence
from spanwatch.pipeline.alerts.suggestion import Settings, match_of
from spanwatch.rules.model import Override, RuleSet
from spanwatch.runtime.replay.comparison import compare
from spanwatch.tools.backtest import ladders
from spanwatch.tools.backtest.kept_runs import KeptRuns
from spanwatch.tools.backtest.playing import Played, play
from spanwatch.tools.backtest.reported import ReportedAlert, is_page

LEAD_IN_RUNS = (300, 1500)
"""Changes are tried on the incident with this many earlier runs, and only the best is checked on all runs."""
AFTERMATH_SECONDS = 3600.0
BLUNT_STEPS = 15
"""Exempting a tool or shadowing a rule counts as this many steps of a number, as no size of fault then pages."""
_ATTEMPTS = 3

Span = tuple[float, float]


class NotRaisedAgain(UserError):
    """The rules in force do not raise the alert on the kept runs."""


@dataclass(frozen=True)
class Change:
    """Overrides that remove the false alarm from all kept runs, with what else they do."""

    overrides: list[Settings]
    steps: int
    kept: int
    lost: list[Alert]
    added: list[Alert]
    delay: float
    """The most by which one of the other alerts comes later."""

    @property
    def harm(self) -> int:
        return len(self.lost) + len(self.added)


class Search:
    """One search. `kept` has the runs of the alert's agent, and `reported` the daemon's alerts."""

    def __init__(
        self,
        kept: KeptRuns,
        rules: RuleSet,
        false_alarm: ReportedAlert,
        reported: Sequence[ReportedAlert],
        on_progress: Callable[[int], None] = lambda events: None,
    ) -> None:
        self._kept, self._rules, self._agent, self._on_progress = kept, rules, false_alarm.agent, on_progress
        self._reported = [each for each in reported if each.agent == self._agent and each.is_sent]
        self._unwanted = {false_alarm.id, *(each.id for each in reported if each.is_false_alarm)}
        self._before = self._play([])
        unwanted = [alert for alert in self._before.alerts if not alert.shadow and self._is_unwanted(alert)]
        if not (alike := false_alarm.among(unwanted)):
            raise NotRaisedAgain("the rules in force do not raise it again on the kept runs")
        self._alert = min(alike, key=false_alarm.distance)
        self._target = ReportedAlert.of(self._alert)
        others = (alert for alert in self._before.alerts if not (alert.shadow or self._is_unwanted(alert)))
        self._others = list(map(ReportedAlert.of, others))
        self._concurrent = [other for other in self._others if other.overlaps(self._alert)]
        self._least = min(SEVERITY_RANK[self._alert.severity], SEVERITY_RANK["warning"])

    def best(self) -> Change | None:
        """The change in the fewest steps that does no harm, else the least harmful. None if none removes the alert."""
        span, match = self._trial_span(), match_of(self._agent)
        found = self._changes(match, span)
        if all(change.harm for change in found) and any(self._alert.task_types):
            found += self._changes(match | {"task_type": list(map(glob.escape, self._alert.task_types))}, span)
        return min(found, key=lambda change: (change.harm, change.steps, change.delay), default=None)

    def _changes(self, match: Settings, span: Span) -> list[Change]:
        """The lowest change on each ladder, checked from the smallest up until one does no harm."""
        climbs = [
            _Climb(ladder, self._rules, match) for ladder in (ladders.by_size, ladders.by_duration, ladders.by_tool)
        ]
        climbs = [climb for climb in climbs if self._climb(climb, list(self._firing(self._before.alerts)), span)]
        found: list[Change] = []
        for climb in sorted({repr(each.overrides): each for each in reversed(climbs)}.values(), key=_Climb.steps):
            for _ in range(_ATTEMPTS):
                played = self._play(climb.overrides)
                if not (firing := list(self._firing(played.alerts))):
                    found.append(self._assess(climb, played))
                    break
                # With all of the earlier runs the baseline is surer, and the shift may show again.
                if not self._climb(climb, firing, span):
                    break
            if found and not found[-1].harm:
                break
        return found

    def _climb(self, climb: _Climb, firing: list[tuple[Evidence, Alert]], span: Span) -> bool:
        """Returns whether a rung was found. `firing` is what the present rungs leave."""
        while climb.note(firing):
            was_settled, firing = climb.is_settled, self._try(climb.overrides, span, climb.rules)
            if was_settled and not firing:
                return True
        return False

    def _trial_span(self) -> Span:
        until = self._target.resolved_at + AFTERMATH_SECONDS
        for runs in LEAD_IN_RUNS:
            span = self._kept.date_before(self._target.since, runs), until
            if math.isinf(span[0]) or self._try([], span, set()):
                return span
        return -math.inf, until

    def _try(self, overrides: list[Settings], span: Span, rules: Set[str]) -> list[tuple[Evidence, Alert]]:
        """The runs of a firing alert are costly to judge, so the trial ends once all of these rules have fired."""

        def have_all_fired(alerts: list[Alert]) -> bool:
            fired = {item.rule for item, _ in self._firing(alerts)}
            return bool(fired) and fired >= rules

        return list(self._firing(self._play(overrides, span, have_all_fired).alerts))

    def _play(
        self,
        overrides: list[Settings],
        span: Span = (-math.inf, math.inf),
        is_decided: Callable[[list[Alert]], bool] = lambda alerts: False,
    ) -> Played:
        added = tuple(map(Override.model_validate, overrides))
        rules = self._rules.model_copy(update={"overrides": self._rules.overrides + added})
        return play(self._kept, rules, [self._agent], self._reported, lambda *_: self._on_progress(1), span, is_decided)

    def _is_unwanted(self, alert: Alert) -> bool:
        closest = _closest(self._reported, alert)
        return closest is not None and closest.id in self._unwanted

    def _firing(self, alerts: list[Alert]) -> Iterator[tuple[Evidence, Alert]]:
        """What is left of the false alarm, or has taken its place."""
        for alert in alerts:
            rivals = self._concurrent if self._target.is_like(alert) else self._others
            is_other = _closest([self._target, *rivals], alert) not in (None, self._target)
            if self._target.overlaps(alert) and not (alert.shadow or is_other):
                for item in alert.evidence:
                    declared = next(rule for rule in self._rules.rules if rule.name == item.rule)
                    rule = self._rules.rule_for(declared, self._agent, next(iter(item.task_types), None))
                    is_sent = SEVERITY_RANK[rule.severity] >= self._least or item.rule == alert.rule
                    if is_sent and SEVERITY_RANK[alert.severity] >= self._least:
                        yield item, alert

    def _assess(self, climb: _Climb, played: Played) -> Change:
        before = [event for event in self._before.events if not self._is_unwanted(event.alert)]
        after = [event for event in played.events if not self._is_unwanted(event.alert)]
        differences = compare(before, after).differences
        lost = [each.old for each in differences if each.old and _is_lost(each.old, each.kind, each.alert)]
        added = [each.alert for each in differences if each.old is None and is_page(each.alert)]
        delay = max((each.delay or 0.0 for each in differences), default=0.0)
        return Change(climb.overrides, climb.steps(), len(self._others) - len(lost), lost, added, max(delay, 0.0))


def _closest(reported: Sequence[ReportedAlert], alert: Alert) -> ReportedAlert | None:
    """A false alarm may overlap a real alert of its detector, as when it escalates into one."""
    return min((each for each in reported if each.is_like(alert)), key=lambda each: each.distance(alert), default=None)


def _is_lost(old: Alert, kind: str, new: Alert) -> bool:
    return not old.shadow and (kind == "removed" or new.shadow or (is_page(old) and not is_page(new)))


class _Climb:
    """A binary search along one ladder for each rule that fires. The rules are searched in the same trials."""

    def __init__(self, ladder: ladders.Ladder, rules: RuleSet, match: Settings) -> None:
        self._ladder, self._rules, self._match = ladder, rules, match
        self._rungs: dict[str, list[Settings]] = {}
        self._bounds: dict[str, tuple[int, int]] = {}
        """Each rule fires below the first rung, and is taken to be quiet on the second."""

    @property
    def rules(self) -> Set[str]:
        return self._rungs.keys()

    @property
    def is_settled(self) -> bool:
        return all(low == high for low, high in self._bounds.values())

    @property
    def overrides(self) -> list[Settings]:
        chosen = {name: self._rungs[name][sum(bounds) // 2] for name, bounds in self._bounds.items()}
        return [
            {"match": dict(self._match), "rules": [name], **settings} for name, settings in chosen.items() if settings
        ]

    def steps(self) -> int:
        """Those of the rule that moves furthest."""
        is_blunt = any("exempt_tools" in each or "mode" in each for each in self.overrides)
        return max(low for low, _ in self._bounds.values()) + BLUNT_STEPS * is_blunt

    def note(self, firing: Sequence[tuple[Evidence, Alert]]) -> bool:
        """Take the result of a trial of `overrides`. Returns whether each rule has a rung left."""
        names = {item.rule for item, _ in firing}
        for name, (low, high) in self._bounds.items():
            tried = (low + high) // 2
            self._bounds[name] = (tried + 1, max(high, tried + 1)) if name in names else (low, tried)
        for name in sorted(names - self._rungs.keys()):
            evidence, alerts = zip(*(pair for pair in firing if pair[0].rule == name), strict=True)
            declared = next(rule for rule in self._rules.rules if rule.name == name)
            rule = self._rules.rule_for(declared, alerts[0].agent, next(iter(evidence[0].task_types), None))
            # A rule that only joined the alert may be quiet by itself, so the first rung changes nothing.
            self._rungs[name] = [{}, *self._ladder(rule, evidence, alerts[0], self._rules)]
            self._bounds[name] = 0, len(self._rungs[name]) - 1
        return all(low < len(self._rungs[name]) for name, (low, _) in self._bounds.items())
