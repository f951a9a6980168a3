"""The half of `model_fallback` that watches for an alias moving back to a model that it once meant.

`model_change` still knows that model, and the baseline has forgotten it once the move away was accepted.
"""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct, field

from spanwatch_detectors.api import Alarm, Options, Swap
from spanwatch_detectors.builtin.model_change import FORGET_SECONDS, SETTLING_RUNS
from spanwatch_detectors.facts import LateOutcome, OpenRun, RunFacts
from spanwatch_detectors.needs import Need

_DAY = 86400.0
_MAX_ALIASES, _MAX_IDS = 200, 20
_SETTLING_SECONDS = 150.0


class Spell(Struct, array_like=True, gc=False):
    """A stretch in which an alias has meant one model."""

    model: str
    since: float
    runs: int = 0


class Alias(Struct):
    """What an alias means now, what it may be moving to, and what it has meant."""

    current: Spell
    rival: Spell | None = None
    former: dict[str, float] = field(default_factory=dict)
    """When each earlier model was replaced."""


class Aliases(Struct):
    by_name: dict[str, Alias] = field(default_factory=dict)


class AliasReturns:
    name = "model_fallback"
    needs: tuple[Need, ...] = ()
    state_type = Aliases

    def observe(self, state: Aliases, event: RunFacts | OpenRun | LateOutcome, options: Options) -> Sequence[Alarm]:
        if not isinstance(event, RunFacts):
            return ()
        alarms: list[Alarm] = []
        for use in event.models:
            if model := use.disclosed:
                name = use.requested or ""
                if name not in state.by_name and len(state.by_name) < _MAX_ALIASES:
                    state.by_name[name] = Alias(Spell(model, event.ended))
                if alias := state.by_name.get(name):
                    alarms += _follow(alias, name, model, event)
        return alarms


def _follow(alias: Alias, name: str, model: str, run: RunFacts) -> Sequence[Alarm]:
    old, at = alias.current, run.ended
    if model == old.model:
        old.runs, alias.rival = old.runs + 1, None
        return ()
    new = alias.rival = alias.rival if alias.rival and alias.rival.model == model else Spell(model, at)
    new.runs += 1
    if new.runs < SETTLING_RUNS // 2 or at - new.since < _SETTLING_SECONDS:
        return ()
    alias.current, alias.rival = new, None
    left_at, lasted = alias.former.pop(model, None), new.since - old.since
    is_settled = old.runs >= SETTLING_RUNS
    if is_settled:
        alias.former = dict([*alias.former.items(), (old.model, at)][-_MAX_IDS:])
    # A return within the day is the end of an outage or a rollback. After a month `model_change` has forgotten it.
    if left_at is None or not is_settled or lasted < _DAY or at - left_at > FORGET_SECONDS:
        return [Alarm(key=name, text="", at=at, until=at)]
    text = f"The alias {name} has moved back to {model}" if name else f"The model is {model} again"
    return [
        Alarm(
            key=name,
            text=f"{text}, from {old.model}",
            at=at,
            until=at + _DAY,
            subject=model,
            trace_id=run.trace_id,
            swap=Swap("model", old.model, model),
        )
    ]
