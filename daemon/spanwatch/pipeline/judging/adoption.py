"""Take on alerts that were sent before a crash, where judging the journal again did not give the same ones.

Other rules or other code may find the same fault a little sooner or later, or group it differently. It must go on
under the id that receivers know, and not page again.
"""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from spanwatch.pipeline.alerts.condition import Condition, Incident
from spanwatch.pipeline.alerts.model import SEVERITY_RANK, Alert
from spanwatch.pipeline.judging import conditions
from spanwatch.pipeline.judging.agent import AgentJudge

PLACEHOLDER_SECONDS = 3600.0
"""A sent alert whose fault has not been found again waits this long for it."""


def adopt(judge: AgentJudge, sent: Sequence[Alert]) -> None:
    """`sent` are alerts of this agent that receivers know as firing."""
    incidents, ids = judge.state.incidents, {alert.id for alert in sent}
    unsent = [each for each in incidents.open if each.alert.id not in ids]
    for alert in sent:
        if incidents.find(alert.id):
            continue
        if best := _closest(alert, unsent):
            unsent = [each for each in unsent if each is not best]
            _rename(judge, best, alert)
        elif placeholders := _placeholders(judge, alert):
            by_key = {each.key: each for each in placeholders}
            incidents.open.append(Incident(placeholders[0], by_key, judge.state.runs, alert))
            _rename(judge, incidents.open[-1], alert)
    # What was sent as one alert may now be several.
    for extra in unsent:
        owners = {alert.id for alert in sent if _reports(alert, extra)}
        if home := next((each for each in incidents.open if each.alert.id in owners), None):
            home.conditions |= extra.conditions
            incidents.open = [each for each in incidents.open if each is not extra]


def adopt_one(judge: AgentJudge, alert: Alert) -> None:
    """Give a sent alert's id to the incident most like it, and leave the agent's other incidents alone."""
    if best := _closest(alert, judge.state.incidents.open):
        _rename(judge, best, alert)


def _closest(alert: Alert, incidents: Sequence[Incident]) -> Incident | None:
    matches = (each for each in incidents if _reports(alert, each))
    return max(matches, key=lambda each: len(each.alert.labels.items() & alert.labels.items()), default=None)


def _reports(alert: Alert, incident: Incident) -> bool:
    own = incident.alert
    is_alike = alert.labels.get("split") == own.labels.get("split") and own.detector in alert.detectors
    is_own_rule = not incident.first.standalone or own.rule == alert.rule
    is_covered = SEVERITY_RANK[own.severity] <= SEVERITY_RANK[alert.severity]
    return is_alike and is_own_rule and is_covered and own.shadow == alert.shadow


def _rename(judge: AgentJudge, incident: Incident, sent: Alert) -> None:
    examples, old = judge.state.examples, incident.alert.id
    examples.cited = {sent.id if key == old else key: runs for key, runs in examples.cited.items()}
    examples.details = {sent.id if key == old else key: detail for key, detail in examples.details.items()}
    incident.alert = replace(sent, muted=False)
    incident.first = replace(incident.first, severity=sent.severity, labels=incident.first.labels | sent.labels)


def _placeholders(judge: AgentJudge, alert: Alert) -> list[Condition]:
    plan, found = judge.plan, []
    for place, evidence in enumerate(alert.evidence):
        if evidence.is_over or evidence.rule not in plan.rules:
            continue
        rule = plan.rule_for(evidence.rule, evidence.task_types)
        if rule.detector == evidence.detector and rule.mode != "shadow":
            key = f"{alert.id} {place}"
            condition = conditions.condition_of(plan.detectors, rule, key, evidence, None, alert.fired_at - judge.delay)
            condition.until = max(judge.state.event_at or 0.0, alert.fired_at) + PLACEHOLDER_SECONDS
            condition.split, condition.is_placeholder = alert.labels.get("split", ""), True
            found.append(condition)
    return found
