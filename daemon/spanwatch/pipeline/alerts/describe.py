"""Make an incident's alert: its labels and id when it fires, and its text from what is true now."""

from __future__ import annotations

import json
from collections.abc import Collection
from hashlib import blake2b
from itertools import count

from msgspec.structs import replace

from spanwatch.formatting import printable
from spanwatch.pipeline.alerts import wording
from spanwatch.pipeline.alerts.condition import MAX_TASK_TYPES, MAX_TRACES, AlertContext, Condition, Incident, united
from spanwatch.pipeline.alerts.model import Alert, Evidence

_CHANGE_SECONDS = 6 * 3600.0
_CHANGES_SHOWN = 3


def new_alert(condition: Condition, context: AlertContext, taken: Collection[dict[str, str]]) -> Alert:
    """`taken` has the labels of the agent's firing alerts, as Alertmanager would merge two that share them."""
    evidence, agent = condition.evidence, context.agent
    own = {
        "alertname": evidence.rule,
        "rule": evidence.rule,
        "detector": evidence.detector,
        "severity": condition.severity,
        "agent": agent.name,
        "environment": agent.environment,
        "service_namespace": agent.namespace,
        "cause": (evidence.subject or evidence.detector)[:100],
        "split": condition.split,
        "drill": context.drill or "",
    }
    labels = {name: printable(value) for name, value in (own | condition.labels).items() if value}
    identity = json.dumps([sorted(labels.items()), condition.key, round(context.at, 3)])
    if evidence.dependency:
        labels.setdefault("dependency", printable(evidence.dependency))
    if labels in taken:
        labels = next(each for number in count(2) if (each := labels | {"occurrence": str(number)}) not in taken)
    return Alert(
        id=blake2b(identity.encode(), digest_size=8).hexdigest(),
        rule=evidence.rule,
        detector=evidence.detector,
        detectors=(evidence.detector,),
        severity=condition.severity,
        agent=agent,
        labels=labels,
        task_types=(),
        headline="",
        summary="",
        trace_ids=(),
        since=evidence.since,
        fired_at=context.at,
        shadow=condition.shadow,
        drill=context.drill,
    )


def in_order(incident: Incident) -> list[Condition]:
    """The likeliest cause of what is wrong now comes first."""
    return sorted(
        incident.conditions.values(),
        key=lambda each: (each.evidence.is_over, each.is_easing or each.is_held, each.rank),
    )


def described(incident: Incident, context: AlertContext) -> Alert:
    conditions, alert = in_order(incident), incident.alert
    lead, evidence = conditions[0], _merged(conditions)
    since = min(item.since for item in evidence)
    blamed = {condition.deploy for condition in conditions}
    changes = [
        change
        for change in context.changes
        if since - _CHANGE_SECONDS <= change.at <= alert.fired_at or {change.new, f"prompt {change.new}"} & blamed
    ][-_CHANGES_SHOWN:]
    preceding = () if context.properties_of(alert.detector).describes_deploy else changes
    quoted = {item.detector for item in evidence if context.properties_of(item.detector).quotes_agent}
    # A dependency that has recovered is not to blame for what is left.
    current = [item for item in evidence if item.is_over == evidence[0].is_over]
    attribute, _, value = lead.split.partition("=")
    return replace(
        alert,
        detectors=united(alert.detectors, (condition.evidence.detector for condition in incident.conditions.values())),
        task_types=united(*(item.task_types for item in evidence))[:MAX_TASK_TYPES],
        trace_ids=united(evidence[0].trace_ids[:3], *(item.trace_ids for item in evidence))[:MAX_TRACES],
        headline=evidence[0].text,
        summary=wording.summary(evidence, preceding, quoted, lead.stopped_at if lead.is_held else None, lead.caveat),
        since=since,
        evidence=evidence,
        changes=tuple(changes),
        runbook=lead.runbook,
        advice=lead.advice,
        dependency=next((item.dependency for item in current if item.dependency), None),
        segment={attribute: value} if attribute else _segment(conditions),
    )


def _segment(conditions: list[Condition]) -> dict[str, str]:
    """That of the likeliest cause, unless its rule also fires elsewhere."""
    lead = conditions[0]
    peers = (each for each in conditions if each.evidence.rule == lead.evidence.rule and each.is_shift)
    is_alone = all(each.segment == lead.segment for each in peers if each.evidence.is_over == lead.evidence.is_over)
    return lead.segment if is_alone else {}


def _merged(conditions: list[Condition]) -> tuple[Evidence, ...]:
    rows: dict[tuple[str, str | None, bool], Evidence] = {}
    for condition in conditions:
        place = condition.fault_key or condition.key, condition.evidence.subject, condition.evidence.is_over
        rows[place] = _widened(rows[place], condition.evidence) if place in rows else condition.evidence
    return tuple(rows.values())


def _widened(first: Evidence, later: Evidence) -> Evidence:
    task_types = united(first.task_types, later.task_types)[:MAX_TASK_TYPES]
    return replace(
        first,
        text=wording.spread(first.text, task_types) if task_types != first.task_types else first.text,
        runs=first.runs + later.runs,
        task_types=task_types,
        trace_ids=united(first.trace_ids[:3], later.trace_ids, first.trace_ids)[:MAX_TRACES],
    )
