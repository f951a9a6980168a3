"""`cost`: runs cost more money than they used to, whether or not anybody scores them."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct, field

from spanwatch_detectors.api import Alarm, Examples, Explanation, Options, Properties, ShiftDetector, Signal
from spanwatch_detectors.facts import LateOutcome, OpenRun, RunFacts
from spanwatch_detectors.features.blame import listed
from spanwatch_detectors.features.frequencies import Usual
from spanwatch_detectors.needs import Gap, Need

_UNPRICED_RUNS = 100
_MAX_UNPRICED = 10

# Budgets and plots need every run's cost. A shift is judged on whole tasks, or fewer thank-yous would be a rise.
EVERY_RUN = Signal("cost", "cost per run", min_step=1e-5, unit="", log_offset=1e-5, weight=1e-3)
WHOLE_TASKS = Signal("task_cost", "cost per run", min_step=1e-5, unit="", log_offset=1e-5, seasonal=True)


def traits(run: RunFacts) -> dict[str, float]:
    spent: dict[str, float] = {}
    for use in run.models if run.is_whole_task else ():
        if use.cost and (model := use.model):
            spent[model] = spent.get(model, 0.0) + use.cost
    return spent


def explain(signal: Signal, rose: bool, examples: Examples) -> Explanation:
    extra: dict[str, float] = {}
    for run, usual in examples:
        tally = usual.task if usual.task.runs else usual.agent
        for model, spent in traits(run).items():
            extra[model] = extra.get(model, 0.0) + spent - tally.share(model) * (tally.mean(model) or 0.0)
    if not extra:
        return Explanation()
    model = max(extra, key=extra.__getitem__)
    return Explanation(model, f"{'The' if len(extra) == 1 else 'Most of the extra'} money goes to the model {model}.")


class Unpriced(Struct):
    """The models without a price, each with the number of the last run that used it."""

    runs: int = 0
    models: dict[str, int] = field(default_factory=dict)

    def gap(self, options: Options) -> Gap | None:
        """Runs with such a model have no cost, so neither a shift nor a budget would count them."""
        names = [name for name, run in self.models.items() if self.runs - run < _UNPRICED_RUNS]
        return Gap(Need.PRICES, f"no price is known for {listed(names)}; set 'prices' in the rules") if names else None


class UnpricedModels:
    name = "cost"
    needs: tuple[Need, ...] = ()
    state_type = Unpriced

    def observe(self, state: Unpriced, event: RunFacts | OpenRun | LateOutcome, options: Options) -> Sequence[Alarm]:
        if isinstance(event, RunFacts):
            state.runs += 1
            for model in event.unpriced_models if event.cost is None else ():
                state.models[model] = state.runs
                if len(state.models) > _MAX_UNPRICED:
                    del state.models[min(state.models, key=state.models.__getitem__)]
        return ()


def measure(run: RunFacts, usual: Usual) -> tuple[float | None, ...]:
    return run.cost, run.cost if run.is_whole_task else None


DETECTOR = ShiftDetector(
    name="cost",
    signals=(EVERY_RUN, WHOLE_TASKS),
    needs=(Need.TOKENS, Need.PRICES),
    measure=measure,
    traits=traits,
    traits_by_task=True,
    explain=explain,
    sentinel=UnpricedModels(),
    properties=Properties(is_symptom=True, uses_tools=False, gap=Unpriced.gap),
)
