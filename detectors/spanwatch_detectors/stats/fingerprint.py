"""Many weak features as one signal.

No single word or tool gives a swapped model away, but dozens lean a little. Recent runs say which way they lean;
each new run is then measured along that direction, which was fixed before the run was seen. With nothing going on
the measure is centred on zero, whatever the direction. This is Fisher's discriminant, learnt as the runs come.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from msgspec import Struct, field

from spanwatch_detectors.arrays import FLOAT, Array, zeros

_RATE = 0.035
_NOISE = 0.03
"""Leanings whose square is under this are mostly chance, and are shrunk."""
_RIDGE = 1.0
_BATCHES = (16, 64)
_PRIOR_RUNS = 20.0
_MEMORY_RUNS = 1500.0


class Fingerprint(Struct, dict=True):
    leaning: Array
    """The moving mean of the standardised residuals."""
    covariance: Array
    runs: float = _PRIOR_RUNS
    batch: list[Array] = field(default_factory=list)

    @classmethod
    def empty(cls, features: int) -> Fingerprint:
        return cls(zeros(features), np.eye(features, dtype=FLOAT))

    @cached_property
    def _whitening(self) -> Array:
        inverse: Array = np.linalg.inv(self.covariance + _RIDGE * np.eye(len(self.leaning), dtype=FLOAT))
        return inverse

    def measure(self, residuals: Array) -> float:
        """In standard deviations. The run then joins the leaning."""
        leaning = self.leaning
        squares = leaning * leaning
        leaning = leaning * squares / (squares + _NOISE)
        direction = self._whitening @ leaning
        # The variance along the direction, by an identity that spares a second product with the covariance.
        variance = float(direction @ (leaning - (_RIDGE - 0.3) * direction))
        residuals = np.minimum(np.maximum(residuals, -4), 4)
        self.leaning += _RATE * (residuals - self.leaning)
        self.batch.append(residuals)
        if len(self.batch) >= _BATCHES[self.runs > 200]:
            self._fold()
        return float(direction @ residuals) / variance**0.5 if variance > 1e-12 else 0.0

    def strongest(self, most: int) -> list[tuple[int, bool]]:
        """The features that lean most, and whether upwards."""
        order = np.argsort(-np.abs(self.leaning), kind="stable")[:most]
        return [(int(place), bool(self.leaning[place] > 0)) for place in order]

    def _fold(self) -> None:
        # Centred on its own mean, so that a shift does not pass for spread.
        rows = np.array(self.batch)
        rows -= rows.mean(axis=0)
        count = len(rows) - 1
        self.covariance = (self.covariance * self.runs + rows.T @ rows) / FLOAT(self.runs + count)
        self.runs, self.batch = min(self.runs + count, _MEMORY_RUNS), []
        self.__dict__.pop("_whitening", None)
