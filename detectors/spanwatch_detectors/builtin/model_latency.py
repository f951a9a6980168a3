"""`model_latency`: a model is slower than it was for outputs of the same length, or slower to start."""

from __future__ import annotations

import math
from collections import defaultdict
from functools import lru_cache
from statistics import fmean

from spanwatch_detectors.api import Examples, Explanation, Properties, ShiftDetector, Signal
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.features.frequencies import Tally, Usual
from spanwatch_detectors.needs import Need
from spanwatch_detectors.parameters import active

_PAD_SECONDS = 0.05
_PAD_TOKENS = 10
_CALL, _UNSIZED, _FIRST = "t", "u", "f"
"""A trait is one of these letters, or `x`, `xx` or `xt`, and then a model's name."""
_MOMENTS = _CALL, "x", "xx", "xt"

CALLS = Signal(
    "model_latency", "model latency against the usual", min_change=0.75, unit="x", log_offset=0, seasonal=True
)
FIRST_TOKEN = Signal(
    "first_token", "time to first token against the usual", min_change=0.75, unit="x", log_offset=0, seasonal=True
)


def traits(run: RunFacts) -> dict[str, float]:
    """Each model's mean log time t and log output x, with the moments that fit a line through them.

    Failed and cancelled calls are left out: they return early or time out.
    """
    samples: dict[tuple[tuple[str, ...], str], list[tuple[float, ...]]] = defaultdict(list)
    for call in () if run.cancelled else run.model_calls:
        if call.error or not call.seconds:
            continue
        model, t = call.model or "", math.log(call.seconds + _PAD_SECONDS)
        if call.output_tokens is None:
            samples[(_UNSIZED,), model].append((t,))
        else:
            x = math.log(call.output_tokens + _PAD_TOKENS)
            samples[_MOMENTS, model].append((t, x, x * x, x * t))
        if call.first_token_seconds is not None:
            samples[(_FIRST,), model].append((math.log(call.first_token_seconds + _PAD_SECONDS),))
    return {
        trait: total / len(rows)
        for key, rows in samples.items()
        for trait, total in zip(_names(*key), map(sum, zip(*rows, strict=True)), strict=True)
    }


@lru_cache(1024)
def _names(kinds: tuple[str, ...], model: str) -> tuple[str, ...]:
    return tuple(f"{kind} {model}" for kind in kinds)


def _for_length(tally: Tally, model: str, x: float) -> float:
    """The log time that an output of this length adds to the model's mean."""
    p = active()
    t, mean, xx, xt = [tally.mean(trait) or 0.0 for trait in _names(_MOMENTS, model)]
    variance = max(xx - mean * mean, 0.0)
    slope = min(max((xt - mean * t) / (variance + 1e-3), 0.0), 1.0)
    # Beyond the lengths that were seen, assume the most that length can explain: time in proportion to it.
    reach = p.latency_fit_deviations * math.sqrt(variance)
    within = min(max(x - mean, -reach), reach)
    return slope * within + max(x - mean - reach, 0.0)


def _against_usual(run: RunFacts, usual: Usual) -> list[tuple[bool, str, float, float]]:
    """Whether it is a time to first token, the model, and the expected and actual log times."""
    own, tally, found = usual.own or traits(run), usual.agent, []
    for trait, level in own.items():
        kind, _, model = trait.partition(" ")
        if kind in (_CALL, _UNSIZED, _FIRST) and tally.counts.get(trait, 0) >= active().known_runs:
            longer = _for_length(tally, model, own[f"x {model}"]) if kind == _CALL else 0.0
            found.append((kind == _FIRST, model, (tally.mean(trait) or 0.0) + longer, level))
    return found


def measure(run: RunFacts, usual: Usual) -> list[float | None]:
    worst: list[float | None] = [None, None]
    for is_first, _, expected, level in _against_usual(run, usual):
        worst[is_first] = max(worst[is_first] or 0.0, math.exp(level - expected))
    return worst


def explain(signal: Signal, rose: bool, examples: Examples) -> Explanation:
    pairs = defaultdict(list)
    for run, usual in examples:
        for is_first, model, expected, level in _against_usual(run, usual):
            if is_first == (signal is FIRST_TOKEN):
                pairs[model].append((expected, level))
    if not pairs:
        return Explanation()
    model = max(pairs, key=lambda name: sum(level - expected for expected, level in pairs[name]))
    before, now = (max(math.exp(fmean(logs)) - _PAD_SECONDS, 0) for logs in zip(*pairs[model], strict=True))
    what = "its first token" if signal is FIRST_TOKEN else "outputs of the same length"
    return Explanation(
        model or None, f"The model {model or 'in use'} went from {before:.2f} s to {now:.2f} s for {what}."
    )


DETECTOR = ShiftDetector(
    name="model_latency",
    signals=(CALLS, FIRST_TOKEN),
    needs=(Need.MODEL_CALLS,),
    measure=measure,
    traits=traits,
    explain=explain,
    properties=Properties(uses_tools=False),
)
