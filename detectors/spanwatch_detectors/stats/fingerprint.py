"""Many weak features as one signal.

No single word or tool gives a swapped model away, but dozens move a little. Recent runs say which way they move;
each new run is then measured along that direction, which was fixed before the run was seen. With nothing going on
the measure is centred on zero, whatever the direction. This is Fisher's linear discriminant, learnt online.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from msgspec import Struct, field

from spanwatch_detectors.arrays import FLOAT, Array, zeros
from spanwatch_detectors.parameters import active


class Fingerprint(Struct, dict=True):
    """An online linear discriminant between the recent runs and the baseline."""

    mean_residual: Array = field(name="leaning")
    """The moving mean of the standardised residuals."""
    covariance: Array
    runs: float = 20.0
    batch: list[Array] = field(default_factory=list)

    @classmethod
    def empty(cls, features: int) -> Fingerprint:
        return cls(zeros(features), np.eye(features, dtype=FLOAT), active().covariance_prior_runs)

    @cached_property
    def _whitening(self) -> Array:
        ridge = active().fingerprint_ridge * np.eye(len(self.covariance), dtype=FLOAT)
        inverse: Array = np.linalg.inv(self.covariance + ridge)
        return inverse

    def measure(self, residuals: Array, weight: float = 1.0) -> float:
        """How far a run lies along the direction, in standard deviations. The run then joins the moving mean."""
        p, squares = active(), self.mean_residual * self.mean_residual
        shrunk = self.mean_residual * squares / (squares + p.fingerprint_noise)
        direction = self._whitening.dot(shrunk)
        excess_ridge = p.fingerprint_ridge - p.fingerprint_variance_ridge
        # This is the variance along the direction, by an identity that spares a second product with the covariance.
        variance = float(direction.dot(shrunk)) - excess_ridge * float(direction.dot(direction))
        residuals = np.minimum(np.maximum(residuals, -p.feature_max_residual), p.feature_max_residual)
        self.mean_residual += weight * p.fingerprint_rate * (residuals - self.mean_residual)
        self.batch.append(residuals)
        if len(self.batch) >= min(p.covariance_batch, self.runs):
            self._update_covariance()
        return float(direction.dot(residuals)) / variance**0.5 if variance > 1e-12 else 0.0

    def strongest(self, most: int) -> list[tuple[int, bool]]:
        """The features that have moved most, and whether upwards."""
        order = np.argsort(-np.abs(self.mean_residual), kind="stable")[:most]
        return [(int(place), bool(self.mean_residual[place] > 0)) for place in order]

    def _update_covariance(self) -> None:
        # The batch is centred on its own mean, so that a shift does not pass for spread.
        rows = np.array(self.batch)
        rows -= rows.mean(axis=0)
        count = len(rows) - 1
        self.covariance = (self.covariance * self.runs + rows.T @ rows) / FLOAT(self.runs + count)
        self.runs, self.batch = min(self.runs + count, active().covariance_max_runs), []
        self.__dict__.pop("_whitening", None)
