"""Tell from an agent's recent runs which inputs its spans lack, and so which rules are blind."""

from __future__ import annotations

from spanwatch.pipeline.extract.setup_hints import cure
from spanwatch.pipeline.judging import run_sentinels
from spanwatch.pipeline.judging.plan import Plan
from spanwatch.pipeline.judging.state import AgentState, LearnedState
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.needs import BY_MAJORITY, CARRIED, Gap, Need
from spanwatch_detectors.registry import attributes_of

BLIND_RUNS = 20
_NEVER_SEEN = 500
_OUTCOME_SECONDS = 7 * 86400.0
_RUN_NEEDS = tuple(
    (need, check, need in BY_MAJORITY) for need, check in CARRIED.items() if need not in (Need.OUTCOMES, Need.ATTRIBUTE)
)


def note_run(learned: LearnedState, plan: Plan, run: RunFacts) -> None:
    lacking = learned.lacking
    for need, is_carried, by_majority in _RUN_NEEDS:
        has = is_carried(run)
        if has is not None and not (has and lacking.get(need) == 0):
            lacking[need] = _vote(lacking.get(need), has) if by_majority else _streak(lacking.get(need), has)
    for attribute in plan.needed_attributes:
        _note_attribute(lacking, attribute.key, attribute.of(run) is not None)
    for name in run.dialects:
        if name not in learned.dialects:
            learned.dialects.append(name)


def _streak(count: int | None, has: bool) -> int:
    """A rule is blind at once if its input never came, and only after many runs in a row if the input stops."""
    return 0 if has else BLIND_RUNS if count is None else min(count + 1, BLIND_RUNS)


def _note_attribute(lacking: dict[str, int], key: str, has: bool) -> None:
    """Only a few runs may have an attribute, so its absence is held against the longest one that has ended."""
    streak = lacking.get(key, _NEVER_SEEN)
    if has and streak < _NEVER_SEEN:
        lacking[f"{key} allowed"] = max(lacking.get(f"{key} allowed", BLIND_RUNS), min(4 * streak, _NEVER_SEEN))
    lacking[key] = 0 if has else min(streak + 1, _NEVER_SEEN)


def _vote(count: int | None, has: bool) -> int:
    """Each run votes. The lead is bounded, so that recent runs can overturn it."""
    count = BLIND_RUNS - 1 if count is None else count
    return max(count - 1, 0) if has else min(count + 1, 2 * BLIND_RUNS - 1)


def gaps(state: AgentState, plan: Plan) -> dict[str, Gap]:
    """By the name of each blind rule, what it lacks."""
    found = {name: gap for name, rule in plan.rules.items() if (gap := gap_of(state, plan, rule.detector))}
    for bound in plan.sentinel_rules:
        if bound.properties.gap and bound.rule.detector not in plan.detectors.of_runs:
            # The sentinel knows better which of its needs this rule has.
            found.pop(bound.rule.name, None)
        # Where both lack the same input, the sentinel knows the more exact cure.
        if (own := run_sentinels.gap(state, bound)) and found.get(bound.rule.name, own).need is own.need:
            found[bound.rule.name] = Gap(own.need, own.cure or cure(state.learned.dialects, own.need))
    return found


def gap_of(state: AgentState, plan: Plan, name: str) -> Gap | None:
    """The first of a detector's needs that the agent's recent runs lack."""
    detector, lacking = plan.detectors.by_name[name], state.learned.lacking
    for need in detector.needs:
        if need is Need.ATTRIBUTE:
            for attribute in attributes_of(detector):
                if lacking.get(attribute.key, 0) >= lacking.get(f"{attribute.key} allowed", BLIND_RUNS):
                    return Gap(need, attribute.cure)
        elif _lacks_outcomes(state, plan, name) if need is Need.OUTCOMES else lacking.get(need, 0) >= BLIND_RUNS:
            return Gap(need, cure(state.learned.dialects, need))
    return None


def _lacks_outcomes(state: AgentState, plan: Plan, detector: str) -> bool:
    return detector in plan.detectors.of_outcomes and (
        state.outcome_at is None or (state.last_run_at or 0) - state.outcome_at > _OUTCOME_SECONDS
    )
