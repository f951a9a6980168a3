"""Two linear classifiers over named features, stored as JSON: whether a sentence tells of trouble, and its label."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Set
from functools import cache
from pathlib import Path

import msgspec

from spanwatch_detectors.facts import AdmissionKind

SCALE = 100
"""Weights are stored as whole hundredths."""
BIAS = ""
"""The feature that every sentence has."""
NONE = "none"
RECOVERED = "recovered"
"""The label of a sentence which says that earlier trouble was overcome."""
REFUSAL = "refusal"
UNTROUBLED = (NONE, RECOVERED, REFUSAL)
KINDS = tuple(kind.value for kind in AdmissionKind)
LABELS = (*UNTROUBLED, *KINDS)
_SCORES = struct.Struct(f"<{1 + len(LABELS)}I")
_SCORE_BITS = 32
_ZERO = 1 << _SCORE_BITS - 1
"""Added to each score, so that none is negative and borrows from its neighbour."""
_SHORT_ANSWER = 250
_HIGHEST_ODDS = 4
PERSONAL = frozenset({"I", "WE", "ME", "SORRY"})

Label = tuple[str, float]
"""A sentence's label, and the chance that it tells of trouble."""
Weights = dict[str, list[int]]
"""For each feature, its weight for trouble and then that for each of `LABELS`."""


class Classifier:
    """A feature's weights lie side by side in one integer, so that a single sum gives every score."""

    def __init__(self, weights: Weights) -> None:
        self._weights = {name: _packed(row) for name, row in weights.items()}
        self._bias = _packed([weight + _ZERO for weight in weights[BIAS]])

    def label(self, features: Iterable[str]) -> Label:
        packed = sum(filter(None, map(self._weights.get, features)), self._bias)
        trouble, *scores = _SCORES.unpack(packed.to_bytes(_SCORES.size, "little"))
        chance = (1 + math.tanh((trouble - _ZERO) / SCALE / 2)) / 2
        by_label = dict(zip(LABELS, scores, strict=True))
        return max(KINDS if chance > 0.5 else UNTROUBLED, key=by_label.__getitem__), chance


def least_odds(length: int) -> float:
    """The odds of trouble below which no sentence counts, in an answer of this length."""
    # Each further sentence is another chance of a false match, so a long answer needs better odds.
    return 1 if length <= _SHORT_ANSWER else min(length / _SHORT_ANSWER, _HIGHEST_ODDS)


def needed_odds(length: int, classes: Set[str]) -> float:
    """The odds of trouble at which a sentence with these word classes counts, in an answer of this length."""
    odds = least_odds(length)
    # In a long answer, an impersonal sentence is more often what the agent found than how it fared.
    return odds * odds if PERSONAL.isdisjoint(classes) else odds


def _packed(weights: list[int]) -> int:
    return sum(weight << _SCORE_BITS * place for place, weight in enumerate(weights))


@cache
def load_classifier(folder: Path) -> Classifier:
    """From the weights that all languages share, and those of the language in this folder."""
    shared, own = ((each / "weights.json").read_bytes() for each in (folder.parent, folder))
    return Classifier(msgspec.json.decode(shared, type=Weights) | msgspec.json.decode(own, type=Weights))
