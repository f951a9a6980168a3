"""`cache_misses`: less of the input is read from the provider's prompt cache."""

from __future__ import annotations

from spanwatch_detectors.api import Direction, Examples, Explanation, Properties, ShiftDetector, Signal
from spanwatch_detectors.facts import ModelUse, RunFacts
from spanwatch_detectors.features.frequencies import Usual
from spanwatch_detectors.needs import Need


def traits(run: RunFacts) -> dict[str, float]:
    """The cached share of each model that reports one."""
    return {
        use.model or "": min(use.cached_tokens / use.input_tokens, 1.0)
        for use in run.models
        if use.cached_tokens is not None and use.input_tokens
    }


def _cacheable(run: RunFacts, usual: Usual) -> list[ModelUse]:
    """Many libraries leave out a count of zero, so a model that has reported one before is taken to have missed."""
    known = usual.agent.counts
    return [
        use for use in run.models if use.input_tokens and (use.cached_tokens is not None or (use.model or "") in known)
    ]


def measure(run: RunFacts, usual: Usual) -> tuple[float | None]:
    cached = total = 0
    for use in _cacheable(run, usual) if run.is_whole_task else ():
        cached, total = cached + (use.cached_tokens or 0), total + (use.input_tokens or 0)
    return (min(cached / total, 1.0) if total else None,)


def explain(signal: Signal, rose: bool, examples: Examples) -> Explanation:
    missed: dict[str, float] = {}
    for run, usual in examples:
        for use in _cacheable(run, usual):
            if model := use.model:
                expected = (usual.agent.mean(model) or 0.0) * (use.input_tokens or 0)
                missed[model] = missed.get(model, 0.0) + expected - (use.cached_tokens or 0)
    if not missed:
        return Explanation()
    model = max(missed, key=missed.__getitem__)
    hits = any(use.cached_tokens for run, _ in examples for use in run.models if use.model == model)
    return Explanation(model, f"The prompt cache of {model} {'hits less' if hits else 'stopped hitting'}.")


DETECTOR = ShiftDetector(
    name="cache_misses",
    signals=(Signal("cached_share", "the cached share of input tokens", Direction.DOWN, 0.3, 0.1, unit="fraction"),),
    needs=(Need.TOKENS, Need.CACHED_TOKENS),
    measure=measure,
    traits=traits,
    explain=explain,
    properties=Properties(uses_tools=False, is_fraction=True),
)
