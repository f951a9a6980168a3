"""`model_change`: an alias resolves to a new model id, or a task asks for a different model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec import Struct, field

from spanwatch_detectors.api import Alarm, Options, Properties, Swap
from spanwatch_detectors.facts import LateOutcome, ModelUse, OpenRun, RunFacts
from spanwatch_detectors.needs import Need

SETTLING_RUNS = 20
"""Ids that show in an alias's first runs are a split, not a change, unless one takes over from another."""
FORGET_SECONDS = 30 * 86400.0
_GONE_RUNS = 20
_GONE_SECONDS = 600.0
_MAX_IDS = 200
_MAX_CHURN = 0.4
_MAX_TASK_TYPES = 10_000


class IdUsage(Struct):
    """When, and how often, one model id has been used."""

    first_run: int
    last_run: int = 0
    last_at: float = 0.0
    runs: int = 0
    alarmed: bool = False
    is_addition: bool = field(default=False, name="excused")
    """It is a requested model that was new, and has not yet been seen to replace another."""

    def count(self, run: int, at: float) -> None:
        self.last_run, self.last_at, self.runs = run, max(at, self.last_at), self.runs + 1

    def is_overdue(self, run: int) -> bool:
        """Whether it has been away for much longer than its share of runs would explain."""
        return run - self.last_run >= _GONE_RUNS * (self.last_run - self.first_run + 1) / self.runs


class IdHistory(Struct):
    """The ids seen in one place: behind an alias, or asked for by the agent."""

    runs: int = 0
    ids: dict[str, IdUsage] = field(default_factory=dict)
    churn: float = 0.0
    """The recent share of runs with an unseen id. Ids that name a replica or a request are new every time."""


class Models(Struct):
    behind: dict[str, IdHistory] = field(default_factory=dict)
    """By alias, the ids that it has resolved to."""
    requested: IdHistory = field(default_factory=IdHistory)
    always_requested: dict[str, list[str]] = field(default_factory=dict)
    """By task type, the aliases that all of its runs have used."""

    def progress(self) -> float:
        return min(1.0, max(history.runs for history in (self.requested, *self.behind.values())) / SETTLING_RUNS)


class ModelChange:
    name = "model_change"
    needs: tuple[Need, ...] = (Need.RESOLVED_MODEL,)
    state_type = Models
    properties = Properties(
        marks_change=True, uses_tools=False, rule_keys=("severity_after_deploy",), progress=Models.progress
    )

    def observe(self, state: Models, event: RunFacts | OpenRun | LateOutcome, options: Options) -> Sequence[Alarm]:
        if not isinstance(event, RunFacts) or not event.models:
            return ()
        if len(event.models) == 1 and _count_if_unchanged(state, event.models[0], event):
            return ()
        alarms = list(_requested(state, event))
        by_alias: dict[str, dict[str, ModelUse]] = {}
        for use in event.models:
            if resolved := use.disclosed:
                by_alias.setdefault(use.requested or "", {})[resolved] = use
        for alias, uses in by_alias.items():
            if alias in state.behind or len(state.behind) < _MAX_IDS:
                alarms += _resolved(state.behind.setdefault(alias, IdHistory()), alias, uses, event)
        return alarms


def _count_if_unchanged(state: Models, use: ModelUse, run: RunFacts) -> bool:
    """The fast path for most runs: the agent has only ever asked for this alias, which has only meant one model."""
    alias, resolved = use.requested or "", use.disclosed
    places = [(state.requested, alias)]
    if resolved:
        places.append((state.behind.get(alias) or IdHistory(), resolved))
    if state.always_requested.get(run.task_type) != [alias]:
        return False
    for history, name in places:
        if len(history.ids) != 1 or name not in history.ids or history.ids[name].alarmed:
            return False
    for history, name in places:
        history.runs += 1
        history.churn -= history.churn / SETTLING_RUNS
        history.ids[name].count(history.runs, run.ended)
    return True


def _resolved(history: IdHistory, alias: str, uses: dict[str, ModelUse], run: RunFacts) -> Iterator[Alarm]:
    for old, new in _changes(history, list(uses), run.ended):
        text = f"The alias {alias} now resolves to {new}, not {old}" if alias else f"The model is now {new}, not {old}"
        if new in uses and uses[new].sub_agent:
            text += f", in the sub-agent {uses[new].sub_agent}"
        yield _alarm(history, f"{alias}>{new}", text, Swap("model", old, new), run)
    yield from _departures(history, f"{alias}>", run.ended)


def _requested(state: Models, run: RunFacts) -> Iterator[Alarm]:
    aliases = sorted({use.requested for use in run.models if use.requested and not use.requested.startswith("<")})
    if not aliases:
        return
    always, swaps = state.always_requested.get(run.task_type), _requested_swaps(state, aliases, run)
    for new, old in swaps.items():
        state.requested.ids[new].is_addition = False
        text = f"The agent now requests the model {new}, not {old}; the request changed, not the alias"
        yield _alarm(state.requested, f">>{new}", text, Swap("requested_model", old, new), run)
    if run.is_whole_task and (always is not None or len(state.always_requested) < _MAX_TASK_TYPES):
        kept = [alias for alias in always or () if alias in aliases]
        state.always_requested[run.task_type] = aliases if swaps or not kept else kept
    yield from _departures(state.requested, ">>", run.ended)


def _requested_swaps(state: Models, aliases: list[str], run: RunFacts) -> dict[str, str]:
    """Count a run's aliases, and give each new one with the alias that it replaces."""
    always, ids, swaps = state.always_requested.get(run.task_type, ()), state.requested.ids, {}
    for old, new in _changes(state.requested, aliases, run.ended):
        # A new task type, or a sub-agent that seldom runs, may bring a model of its own without replacing any.
        if ids[new].runs == 1:
            ids[new].is_addition = True
        else:
            swaps[new] = old
    replaced = [alias for alias in always if alias not in aliases]
    if replaced and run.is_whole_task:
        swaps |= {new: replaced[0] for new in aliases if new in ids and ids[new].is_addition and new not in always}
    return swaps


def _changes(history: IdHistory, names: list[str], at: float) -> Iterator[tuple[str, str]]:
    """Count a run's ids, and give the old and new id of each change."""
    ids, unseen = history.ids, False
    history.runs += 1
    for name in names:
        seen, usual = ids.get(name), None
        if seen is None or (at - seen.last_at > FORGET_SECONDS and seen.is_overdue(history.runs)):
            ids.pop(name, None)
            usual = max(ids, key=lambda other: (ids[other].last_run, ids[other].runs), default=None)
            if len(ids) >= _MAX_IDS:
                del ids[min(ids, key=lambda other: ids[other].last_run)]
            seen, unseen = ids.setdefault(name, IdUsage(history.runs)), True
        seen.count(history.runs, at)
        if usual and history.runs > SETTLING_RUNS and history.churn < _MAX_CHURN:
            yield usual, name
        elif seen.runs == SETTLING_RUNS and 3 < seen.first_run <= SETTLING_RUNS and len(ids) == 2:
            old = next(other for other in ids if other != name)
            if ids[old].last_run < seen.first_run:
                yield old, name
    history.churn += (unseen - history.churn) / SETTLING_RUNS


def _alarm(history: IdHistory, key: str, text: str, swap: Swap, run: RunFacts) -> Alarm:
    history.ids[swap.new].alarmed = True
    return Alarm(
        key=key, text=text, at=run.ended, subject=swap.new, task_type=run.task_type, trace_id=run.trace_id, swap=swap
    )


def _departures(history: IdHistory, prefix: str, at: float) -> Iterator[Alarm]:
    """End the alarm of an id that is gone."""
    for name, seen in history.ids.items():
        if seen.alarmed and at - seen.last_at >= _GONE_SECONDS and seen.is_overdue(history.runs):
            seen.alarmed = False
            yield Alarm(key=prefix + name, text="", at=at, until=at)


DETECTOR = ModelChange()
