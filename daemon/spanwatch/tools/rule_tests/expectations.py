"""Compare what a step expects with what happened."""

from __future__ import annotations

import json
from collections.abc import Sequence

from msgspec.structs import replace

from spanwatch.tools.rule_tests.model import Expectation
from spanwatch.tools.rule_tests.simulation import Transition
from spanwatch_detectors.builtin.policy.sightings import BLIND


def mismatches(expected: Sequence[Expectation], seen: Sequence[Transition]) -> list[str]:
    """Each expectation needs a transition of its own, and each alert that fires or resolves an expectation."""
    seen = with_final_alerts(seen)
    paired: dict[int, int] = {}

    def pair(wanted: int, tried: set[int]) -> bool:
        # A loose expectation gives way if it holds the only transition that matches a strict one.
        for index, each in enumerate(seen):
            if index not in tried and _matches(expected[wanted], each):
                tried.add(index)
                if index not in paired or pair(paired[index], tried):
                    paired[index] = wanted
                    return True
        return False

    missing = [each for index, each in enumerate(expected) if not pair(index, set())]
    extra = [each for index, each in enumerate(seen) if index not in paired and _must_be_expected(each)]
    return [f"expected, but not seen: {json.dumps(each.model_dump(exclude_unset=True))}" for each in missing] + [
        f"seen, but not expected: {_describe(each)}" for each in extra
    ]


def _must_be_expected(seen: Transition) -> bool:
    """A test's runs leave out the arguments that it is not about, so a note that a policy is blind may be ignored."""
    is_note = all(evidence.statement.startswith(BLIND) for evidence in seen.event.alert.evidence)
    return seen.event.status != "updated" and not is_note


def with_final_alerts(seen: Sequence[Transition]) -> list[Transition]:
    """Gives each `firing` transition its alert as it stood at the end of the step, since rules join it one by one."""
    latest = {each.event.alert.id: each.event.alert for each in seen if each.event.status != "resolved"}

    def said(alert_id: str) -> tuple[str, ...]:
        return tuple(each.event.alert.summary for each in seen if each.event.alert.id == alert_id)

    return [
        Transition(replace(each.event, alert=latest[each.event.alert.id]), each.runs, said(each.event.alert.id))
        if each.event.status == "firing"
        else each
        for each in seen
    ]


def _matches(wanted: Expectation, seen: Transition) -> bool:
    alert = seen.event.alert
    return (
        wanted.status == seen.event.status
        and wanted.rule in (None, alert.rule, *(evidence.rule for evidence in alert.evidence))
        and set(wanted.detector) <= set(alert.detectors)
        and wanted.severity in (None, alert.severity)
        and wanted.agent in (None, alert.agent.name)
        and (wanted.task_types is None or set(wanted.task_types) == set(alert.task_types))
        and wanted.labels.items() <= alert.labels.items()
        and all(any(text in summary for summary in (alert.summary, *seen.summaries)) for text in wanted.summary)
        and wanted.shadow == alert.shadow
        and (wanted.within is None or seen.runs <= wanted.within)
    )


def _describe(seen: Transition) -> str:
    alert = seen.event.alert
    facts = [
        f"rule {alert.rule}",
        f"detector {' + '.join(alert.detectors)}",
        alert.severity + (", shadow" if alert.shadow else ""),
        *([f"task types {', '.join(alert.task_types)}"] if alert.task_types else []),
    ]
    return f"{seen.event.status} after {seen.runs} runs ({'; '.join(facts)}): {alert.summary}"
