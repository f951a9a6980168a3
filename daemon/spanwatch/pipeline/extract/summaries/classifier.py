"""A linear classifier over named features, stored as JSON."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec

SCALE = 1000
"""Weights are stored as whole thousandths."""
NONE = "none"
RECOVERED = "recovered"
"""The label of a sentence which says that earlier trouble was overcome."""
_UNTROUBLED = (NONE, RECOVERED)
_SCORE_BITS = 32
_ZERO = 1 << _SCORE_BITS - 1
"""Added to each score, so that none is negative and borrows from its neighbour."""

Label = tuple[str, float]
"""A sentence's label, and the chance that it tells of trouble."""


class Weights(msgspec.Struct, forbid_unknown_fields=True):
    version: Literal[1]
    labels: list[str]
    bias: list[int]
    features: dict[str, list[int]]


class Classifier:
    """A feature's weights lie side by side in one integer, so that a single sum gives every label's score."""

    def __init__(self, weights: Weights) -> None:
        self._labels = weights.labels
        self._scores = struct.Struct(f"<{len(weights.labels)}I")
        self._bias = _packed([weight + _ZERO for weight in weights.bias])
        self._weights = {name: _packed(row) for name, row in weights.features.items()}

    @classmethod
    def load(cls, path: Path) -> Classifier:
        return cls(msgspec.json.decode(path.read_bytes(), type=Weights))

    def probabilities(self, features: Sequence[str]) -> dict[str, float]:
        if not features:
            return {NONE: 1.0}
        packed = sum(filter(None, map(self._weights.get, set(features))), self._bias)
        scores = self._scores.unpack(packed.to_bytes(self._scores.size, "little"))
        highest = max(scores)
        odds = [math.exp((score - highest) / SCALE) for score in scores]
        total = sum(odds)
        return {label: each / total for label, each in zip(self._labels, odds, strict=True)}


def _packed(weights: list[int]) -> int:
    return sum(weight << _SCORE_BITS * place for place, weight in enumerate(weights))


def decide(probabilities: dict[str, float]) -> Label:
    """Kinds pool their chances, as a sentence is often of two at once."""
    trouble = 1 - probabilities[NONE] - probabilities.get(RECOVERED, 0.0)
    candidates = [label for label in probabilities if (label in _UNTROUBLED) != (trouble > 0.5)]
    return max(candidates, key=probabilities.__getitem__), trouble
