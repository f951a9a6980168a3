"""The likelihood behind comparisons of two groups of runs."""

from __future__ import annotations

import numpy as np

from spanwatch_detectors.arrays import Array


def log_likelihood(hits: Array, runs: Array) -> Array:
    """That of so many hits in so many runs, at the rate that fits them best."""
    rate = (hits / np.maximum(runs, 1)).clip(1e-9, 1 - 1e-9)
    nats: Array = hits * np.log(rate) + (runs - hits) * np.log(1 - rate)
    return nats
