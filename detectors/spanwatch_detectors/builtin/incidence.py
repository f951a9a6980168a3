"""The common shape of detectors that watch the share of runs in which something goes wrong."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from spanwatch_detectors.api import Examples, Explanation, ShiftDetector, Signal
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.features.frequencies import Usual
from spanwatch_detectors.parameters import active


class Hit(NamedTuple):
    """One thing that went wrong in a run."""

    subject: str | None
    """The tool or model to look at."""
    text: str = ""
    """What happened, as a clause."""
    quote: str | None = None
    weight: float = 1.0
    """Less than 1 where it is partly usual."""


Find = Callable[[RunFacts, Usual], Sequence[Hit] | None]
"""Gives a run's hits, or None where the run could not have shown any."""


def incidence(name: str, signal: Signal, find: Find, **parts: Any) -> ShiftDetector:
    """A detector whose one signal is the share of runs with a hit. `parts` are further fields of it."""
    return ShiftDetector(
        name=name,
        signals=(replace(signal, fault=True),),
        measure=lambda run, usual: (strongest(find(run, usual)),),
        explain=lambda signal, rose, examples: commonest(hits_in(examples, find)),
        **parts,
    )


def strongest(hits: Sequence[Hit] | None) -> float | None:
    return None if hits is None else max([hit.weight for hit in hits]) if hits else 0.0


def hits_in(examples: Examples, find: Find) -> list[Hit]:
    return [hit for run, usual in examples for hit in find(run, usual) or ()]


def commonest(hits: Iterable[Hit]) -> Explanation:
    """Say what happened most, and quote it."""
    weights: dict[tuple[str | None, str], float] = {}
    quotes: Counter[str] = Counter()
    for hit in hits:
        weights[hit.subject, hit.text] = weights.get((hit.subject, hit.text), 0.0) + hit.weight
        quotes.update([hit.quote] if hit.quote else [])
    ranked = sorted(weights, key=lambda key: -weights[key])
    texts = [text for subject, text in ranked if text and weights[subject, text] * 2 > weights[ranked[0]]]
    detail = "; ".join(list(dict.fromkeys(texts))[:3])
    return Explanation(
        ranked[0][0] if ranked else None,
        detail and f"{detail[0].upper()}{detail[1:]}.",
        tuple(text for text, _ in quotes.most_common(2)),
    )


def rarity(share: float) -> float:
    """1 for what is rare and 0 for what is common. A sharp limit would turn a wavering estimate into a shift."""
    rare, common = active().rare_share, active().common_share
    return min(max((common - share) / (common - rare), 0.0), 1.0)


def the_model(name: str | None) -> str:
    return f"the model {name}" if name else "the model"
