"""`model_fallback`: a known model takes a much larger share of calls. A new one is for `model_change` to report."""

from __future__ import annotations

from spanwatch_detectors.api import Direction, Examples, Explanation, Properties, ShiftDetector, Signal
from spanwatch_detectors.builtin.alias_returns import AliasReturns
from spanwatch_detectors.builtin.incidence import rarity
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.features.frequencies import Tally, Usual
from spanwatch_detectors.needs import Need
from spanwatch_detectors.parameters import active

OTHERS = Signal(
    "other_models", "calls that go to another model than the main one", Direction.BOTH, 0.5, 0.3, "fraction"
)
RARE = Signal("fallback_runs", "runs that use a fallback model", min_change=1.0, min_step=0.2)


def traits(run: RunFacts) -> dict[str, float]:
    """Each model's share of the calls that were answered."""
    answered = [model for call in run.model_calls if not call.error and (model := call.model)]
    if not run.model_calls:
        answered = [model for use in run.models if (model := use.model)]
    shares: dict[str, float] = {}
    for model in () if run.cancelled else answered:
        shares[model] = shares.get(model, 0.0) + 1 / len(answered)
    return shares


def _usual_share(tally: Tally, model: str) -> float:
    """Its share of the calls since it first appeared, so that a model which took over is not taken for a rare one."""
    return tally.sums.get(model, 0.0) / max(tally.runs - tally.entered.get(model, 0.0), 1.0)


def _is_new(usual: Usual, model: str) -> bool:
    """Whether it is unknown, or took its share at once when it came and so has no smaller one to be compared with."""
    p, tally = active(), usual.agent
    if (entered := tally.entered.get(model)) is None:
        return model not in tally.counts
    return tally.runs - entered < p.warm_up_runs or tally.counts[model] > (tally.runs - entered) * 2 * p.rare_share


def measure(run: RunFacts, usual: Usual) -> tuple[float | None, ...]:
    own = usual.own or traits(run)
    tally = usual.task if usual.task.runs >= active().known_runs else usual.agent
    if not own or not tally.counts:
        return None, None
    if len(usual.agent.counts) == 1 and own.keys() == usual.agent.counts.keys():
        return 0.0, 0.0
    main = max(tally.counts, key=lambda model: tally.sums.get(model, 0.0))
    if any(model != main and _is_new(usual, model) for model in own):
        return None, None
    rare = max(rarity(tally.share(model)) * (model != main) for model in own)
    return max(1.0 - own.get(main, 0.0), 0.0), rare


def explain(signal: Signal, rose: bool, examples: Examples) -> Explanation:
    gains: dict[str, float] = {}
    for run, usual in examples:
        own, tally = traits(run), usual.task if usual.task.runs else usual.agent
        for model in own.keys() | tally.counts.keys():
            gains[model] = gains.get(model, 0.0) + own.get(model, 0.0) - _usual_share(tally, model)
    if len(gains) < 2:
        return Explanation()
    loser, *_, winner = sorted(gains, key=lambda model: (gains[model], model))
    return Explanation(winner, f"The model {winner} is taking calls from {loser}.")


DETECTOR = ShiftDetector(
    name="model_fallback",
    signals=(OTHERS, RARE),
    needs=(Need.RESOLVED_MODEL,),
    measure=measure,
    traits=traits,
    traits_by_task=True,
    explain=explain,
    sentinel=AliasReturns(),
    properties=Properties(uses_tools=False, is_fraction=True, keeps_state_on_reset=True),
)
