"""`scope_drift`: the tools or API scopes that a task uses, or their order, depart from the baseline."""

from __future__ import annotations

from collections import Counter
from functools import lru_cache, partial

from spanwatch_detectors.api import Examples, Explanation, Properties, ShiftDetector, Signal
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.features.blame import listed
from spanwatch_detectors.features.frequencies import Usual
from spanwatch_detectors.needs import Need

_THEN = " \N{RIGHTWARDS ARROW} "
_START, _END = "(start)", "(end)"
_EXPLORING_RUNS = 250
_RARE, _HABITUAL = 0.03, 0.85

_departure = partial(Signal, min_step=0.05, novelty=True, aspect="work")
DRIFT = _departure("scope_drift", "scope drift", min_change=0.25, unit="", margin=0.5)
NEW = Signal("new_scope", "runs that use a scope new to this agent", min_step=0.02)
UNUSUAL = _departure("unusual_scope", "runs that use a scope unusual for their task", weight=0.88)
SKIPPED = _departure("skipped_scope", "runs that skip a scope which their task nearly always uses")
ORDER = _departure("unusual_order", "runs that take steps in an unusual order", min_step=0.1, weight=0.88)


def traits(run: RunFacts) -> dict[str, float]:
    """The scopes, and each step from one to the next. Calls made at once are one step, and a retry is none."""
    if not run.is_whole_task:
        return {}
    shown: dict[str, float] = {}
    before, stage = None, _START
    for call in run.calls:
        scope = call.scope
        shown[scope] = 0
        if call.concurrent and before is not None:
            stage = min(stage, scope)
        elif scope != stage:
            if before is not None:
                shown[_step(before, stage)] = 0
            before, stage = stage, scope
    if before is not None:
        shown[_step(before, stage)] = 0
    shown[_step(stage, _END)] = 0
    return shown


@lru_cache(4096)
def _step(before: str, after: str) -> str:
    """The cache lets all the runs that wait to be learnt share one copy."""
    return f"{before}{_THEN}{after}"


def measure(run: RunFacts, usual: Usual) -> tuple[float | None, ...]:
    if not (run.calls_known and run.is_whole_task and usual.task.runs):
        return (None,) * 5
    shown, counts, runs = usual.own or traits(run), usual.task.counts, usual.task.runs
    shared = extra = missing = 0.0
    spreading = unusual = skipped = reordered = False
    for trait in shown:
        share = counts.get(trait, 0.0) / runs
        if _THEN in trait:
            reordered |= share < _RARE
        else:
            shared, extra = shared + share, extra + 1 - share
            unusual |= share < _RARE
            # A task type that has run only once may well bring a scope of its own.
            if share < _RARE and runs > 1 and usual.agent.is_spreading(trait):
                spreading = True
    if spreading and usual.agent.runs < _EXPLORING_RUNS:
        # While some scopes have been seen only once, a young baseline has others still to meet.
        spreading = not any(count == 1 and _THEN not in trait for trait, count in usual.agent.counts.items())
    for trait, count in counts.items():
        if _THEN not in trait and trait not in shown:
            missing += count / runs
            skipped |= count >= _HABITUAL * runs
    # Drift is the Jaccard distance from a run drawn from the baseline.
    drift = (extra + missing) / (shared + extra + missing or 1)
    return drift, spreading, unusual, skipped, reordered


def _departures(examples: Examples) -> tuple[Counter[str], ...]:
    """Count the scopes that are new to the agent, unusual for their task and skipped, and the unusual steps."""
    new, added, dropped, steps = (Counter[str]() for _ in range(4))
    for run, usual in examples:
        shown = traits(run)
        for trait in shown:
            if usual.task.share(trait) < _RARE:
                is_new = not usual.agent.share(trait) or usual.agent.is_spreading(trait)
                (steps if _THEN in trait else new if is_new else added)[trait] += 1
        common = (trait for trait in usual.task.counts if _THEN not in trait and usual.task.share(trait) >= 0.5)
        dropped.update(trait for trait in common if trait not in shown)
    return new, added, dropped, steps


def explain(signal: Signal, rose: bool, examples: Examples) -> Explanation:
    new, added, dropped, steps = _departures(examples)
    groups = [("New", new), ("Unusual here", added), ("Skipped", dropped)]
    groups = sorted((group for group in groups if group[1]), key=lambda group: -max(group[1].values()))
    subject = groups[0][1].most_common(1)[0][0] if groups else None
    if steps and not groups:
        groups = [("Unusual steps", steps)]
    sentences = (f"{title}: {listed(name for name, _ in names.most_common())}." for title, names in groups)
    return Explanation(subject, " ".join(sentences), explains=("tool_calls",) if subject in new else ())


DETECTOR = ShiftDetector(
    name="scope_drift",
    signals=(DRIFT, NEW, UNUSUAL, SKIPPED, ORDER),
    needs=(Need.TOOL_CALLS,),
    measure=measure,
    traits=traits,
    traits_by_task=True,
    explain=explain,
    properties=Properties(is_fraction=True),
)
