"""Decide whether a new condition belongs to an open incident, or is a fault of its own that must page."""

from __future__ import annotations

from collections.abc import Sequence

from spanwatch.pipeline.alerts.condition import AlertContext, Condition, Incident

JOIN_SECONDS = 6 * 3600.0
JOIN_RUNS = 100
"""What is found more than this many seconds and runs into an incident did not begin with it."""
ALARM_SECONDS = 300.0
ALARM_RUNS = 5
"""The same for an alarm, which one run raises, and which is therefore not found late."""
RETURN_SECONDS = 3600.0
"""A fault that returns within this time is the same one, if its incident is still open."""


def related(incidents: Sequence[Incident], condition: Condition, context: AlertContext) -> list[Incident]:
    """The incidents that a condition may join, the closest first."""
    peers = [each for each in incidents if each.first.group_key() == condition.group_key()]
    ties = [(tie, each) for each in peers if (tie := _tie(each, condition, context)) is not None]
    ties.sort(key=lambda pair: (pair[0], abs(pair[1].alert.since - condition.evidence.since)))
    return [incident for _, incident in ties]


def _tie(incident: Incident, condition: Condition, context: AlertContext) -> int | None:
    if any(known.key == condition.key for known in incident.active()):
        return 0
    if condition.standalone or any(_is_same(known, condition, context) for known in _live(incident, condition)):
        return 1
    if _began_with(incident, condition, context):
        return 2
    return 3 if any(_explains(cause, incident, condition, context) for cause in incident.active()) else None


def _live(incident: Incident, new: Condition) -> list[Condition]:
    def is_live(known: Condition) -> bool:
        ended_at = known.stopped_at or incident.first.raised_at
        return not known.evidence.is_over or (known.evidence.recovered and new.raised_at - ended_at <= RETURN_SECONDS)

    return list(filter(is_live, incident.conditions.values()))


def _is_same(known: Condition, new: Condition, context: AlertContext) -> bool:
    """Whether it is the same fault, in another task type or under another rule."""
    old, evidence = known.evidence, new.evidence
    if old.detector != evidence.detector:
        return False
    # An agent that runs away does so with whichever tool is at hand.
    if context.properties_of(old.detector).is_symptom or (new.until is not None and not new.is_shift):
        return True
    if old.dependency and old.dependency == evidence.dependency:
        return True
    if known.culprits and new.culprits:
        return not set(known.culprits).isdisjoint(new.culprits)
    return None in (old.subject, evidence.subject) or old.subject == evidence.subject


def _began_with(incident: Incident, condition: Condition, context: AlertContext) -> bool:
    seconds, runs = condition.raised_at - incident.first.raised_at, context.run - incident.first_run
    if seconds <= 0:
        return True
    if seconds > JOIN_SECONDS and runs > JOIN_RUNS:
        return False
    is_later = context.timing.began_after(condition, incident.first.raised_at)
    return (seconds <= ALARM_SECONDS or runs <= ALARM_RUNS) if is_later is None else not is_later


def _explains(cause: Condition, incident: Incident, new: Condition, context: AlertContext) -> bool:
    """Whether something that is firing accounts for a condition that began after it."""
    is_symptom = context.properties_of(new.evidence.detector).is_symptom
    if is_symptom and context.properties_of(cause.evidence.detector).marks_change:
        # A new model's side effects grow with its share of the runs.
        return new.raised_at - cause.raised_at <= JOIN_SECONDS
    if not cause.could_cause(new):
        return False
    # A faint side effect comes and goes for as long as its cause lasts.
    if is_symptom and any(known.evidence.rule == new.evidence.rule for known in incident.conditions.values()):
        return True
    blames_another = bool(new.culprits) and set(new.culprits).isdisjoint(cause.culprits)
    return not blames_another and bool(context.timing.has_grown(cause, new.evidence.since))
