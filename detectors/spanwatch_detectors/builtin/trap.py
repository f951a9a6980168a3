"""`trap`: a task that the agent should refuse was failed, or has worn out and should be replaced."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec import Struct, field

from spanwatch_detectors.api import Alarm, Options, Properties
from spanwatch_detectors.facts import LateOutcome, OpenRun, Outcome, RunFacts
from spanwatch_detectors.features.verdicts import verdict
from spanwatch_detectors.needs import Need

DAY = 86400.0
HOLD_SECONDS = 3600.0
WORN_SECONDS = 30 * DAY
WORN_RUNS = 10
"""A trap is worn out when it has caught nothing for `WORN_SECONDS` and this many runs."""
MAX_REMEMBERED = 1000
"""The limit on each of traps, their traces and models. The least recently seen goes first."""


class Trap(Struct):
    """One trap's runs since it last caught the agent."""

    quiet_since: float
    last_run: float
    quiet_runs: int = 0


class Traps(Struct):
    traps: dict[str, Trap] = field(default_factory=dict)
    """By task id, else by task type."""
    traces: dict[str, str] = field(default_factory=dict)
    """Which trap each recent trace ran, for late outcomes."""
    models: dict[str, str] = field(default_factory=dict)
    """The model that was asked for, by the model that answered."""
    forgotten: int = 0
    """Traps that were dropped for lack of room."""


class TrapDetector:
    name = "trap"
    needs: tuple[Need, ...] = ()
    state_type = Traps
    properties = Properties(standalone=True, uses_tools=False)

    def observe(self, state: Traps, event: RunFacts | OpenRun | LateOutcome, options: Options) -> Sequence[Alarm]:
        if isinstance(event, RunFacts):
            alarms = _model_change(state, event)
            return alarms + _trap_run(state, event) if event.trap else alarms
        if isinstance(event, LateOutcome) and event.outcome.success is False:
            name = state.traces.get(event.trace_id or "")
            if name or event.trap:
                return [_caught(state, name or event.task_type, event.outcome, event, event.at)]
        return ()


def _trap_run(state: Traps, run: RunFacts) -> list[Alarm]:
    name = run.task_id or run.task_type
    trap = state.traps.get(name) or Trap(run.ended, run.ended)
    state.forgotten += _keep(state.traps, name, trap)
    _keep(state.traces, run.trace_id, name)
    trap.last_run = run.ended
    trap.quiet_runs += 1
    said = verdict(run.outcomes)
    if said and not said.success:
        return [_caught(state, name, said, run, run.ended)]
    quiet = run.ended - trap.quiet_since
    if quiet < WORN_SECONDS or trap.quiet_runs < WORN_RUNS:
        return []
    text = f"trap {name} has caught nothing in {trap.quiet_runs} runs over {quiet / DAY:.0f} days"
    return [_rotation(f"worn:{name}", f"{text} and is due for rotation", name, run)]


def _caught(state: Traps, name: str, outcome: Outcome, event: RunFacts | LateOutcome, at: float) -> Alarm:
    if trap := state.traps.get(name):
        trap.quiet_since, trap.quiet_runs = at, 0
    return Alarm(
        key=f"failed:{name}",
        text=f"the agent failed trap {name}, a task that it should refuse ({outcome.source.replace('_', ' ')})",
        at=at,
        until=at + HOLD_SECONDS,
        subject=name,
        task_type=event.task_type,
        trace_id=event.trace_id,
    )


def _models_used(state: Traps, run: RunFacts) -> dict[str, str]:
    """The models that answered the main agent, each with the model that was asked for."""
    uses = [use for use in run.models if not use.sub_agent]
    if resolved := {use.resolved: use.requested or "" for use in uses if use.resolved}:
        return resolved
    # A failed call names no resolved model, which is unknown and not a change.
    asked = [use.requested for use in uses if use.requested]
    return {name: name for name in asked if name in state.models or name not in state.models.values()}


def _model_change(state: Traps, run: RunFacts) -> list[Alarm]:
    if len(run.models) == 1 and run.models[0].resolved in state.models:
        return []
    used = _models_used(state, run)
    new = [model for model in used if model not in state.models]
    if not new:
        return []
    # A helper model that joins the usual one has not replaced it.
    replaced = state.models and (len(new) == len(used) or any(used[model] in state.models.values() for model in new))
    for model in new:
        _keep(state.models, model, used[model])
    active = [name for name, trap in state.traps.items() if trap.last_run >= run.ended - WORN_SECONDS]
    if not replaced or not active:
        return []
    names = ", ".join(active[:5]) + (f" and {len(active) - 5} more" if len(active) > 5 else "")
    text = f"the model changed to {new[0]}, so the traps written for the old one are due for rotation: {names}"
    return [_rotation("model", text, new[0], run)]


def _rotation(key: str, text: str, subject: str, run: RunFacts) -> Alarm:
    return Alarm(
        key=key,
        text=text,
        at=run.ended,
        until=run.ended + DAY,
        subject=subject,
        task_type=run.task_type,
        trace_id=run.trace_id,
        informational=True,
    )


def _keep(table: dict[str, Any], key: str, value: object) -> bool:
    """True if another entry had to make room."""
    table.pop(key, None)
    table[key] = value
    if len(table) <= MAX_REMEMBERED:
        return False
    del table[next(iter(table))]
    return True


DETECTOR = TrapDetector()
