"""Evidence that scores have risen: bets against the baseline, summed in Page's CUSUM.

A bet stakes a share of its wealth on a score between 0 and 1, at odds that are fair if the score's mean is the
baseline's. Whatever the distribution, wealth then reaches e^h at most once in e^h runs on average (Shin, Ramdas and
Rinaldo, "E-detectors", 2023), which is how a budget of false pages becomes a threshold.

>>> round(threshold(runs_per_year=525_600, false_pages_per_year=1.0), 1)
15.5
"""

from __future__ import annotations

import math

import numpy as np
from msgspec import Struct

from spanwatch_detectors.arrays import FLOAT, Array, zeros

STAKES = np.array([[0.05], [0.15], [0.4], [0.75]], FLOAT)
"""Each is the best bet against a fault that strikes about that share of runs."""
MOST_PER_RUN = 5.8
"""In nats, so that no outlier or blip is a shift."""
LEAST_THRESHOLD = 8.0
_INDEPENDENT_TESTS = 10.0
"""What all of an agent's tests are worth, as they overlap and each must also pass `min_change`. From simulation."""
_THIRDS, _LEAST_THIRDS = 2.6, 2.15
_WEIGHTIEST_RUN = 7.2
_STIRRING_NATS = 3.0
_KEPT = 1 - STAKES


def threshold(runs_per_year: float, false_pages_per_year: float) -> float:
    return max(LEAST_THRESHOLD, math.log(_INDEPENDENT_TESTS * runs_per_year / false_pages_per_year))


def winnings(scores: Array, means: Array, margins: Array, playing: Array) -> Array:
    """The log return of each stake on each score."""
    odds = np.where(playing, scores / (means * (1 + margins - margins * means) + 1e-6), 1)
    returns: Array = np.minimum(np.log(_KEPT + STAKES * odds), MOST_PER_RUN)
    return returns


class Cusum(Struct):
    nats: Array
    age: Array
    """Runs since each test last stood at zero."""
    lasted: Array
    """Seconds for which each test has been clear of the noise."""
    ceiling: Array
    last_at: float = 0.0
    spell_ends: float = 0.0
    peak: float = 0.0

    @classmethod
    def empty(cls, scores: int) -> Cusum:
        shape = len(STAKES), scores
        return cls(zeros(*shape), zeros(*shape), zeros(*shape), zeros(*shape))

    def add(self, gains: Array, at: float, must_last: float, limit: float) -> None:
        """Evidence can grow only so much in each sixth of `must_last`, so short outages are none at any traffic."""
        nats = self.nats
        if at >= self.spell_ends or at < self.spell_ends - must_last:
            self.spell_ends = at + must_last / 6
            # The room of a third of `must_last`: enough for one whole run, as long as it still takes three.
            room = max(limit / _THIRDS, min(_WEIGHTIEST_RUN, limit / _LEAST_THIRDS))
            if must_last:
                room *= min(max(3 * (at - self.last_at) / must_last, 0.5), 1.0)
            np.minimum(nats + room, limit + MOST_PER_RUN, out=self.ceiling)
        self.lasted += min(max(at - self.last_at, 0.0), 1e7)
        self.lasted *= nats > _STIRRING_NATS
        self.last_at = at
        nats += gains
        np.minimum(nats, self.ceiling, out=nats)
        np.maximum(nats, 0, out=nats)
        self.age += 1
        self.age *= nats > 0
        self.peak = nats.item(nats.argmax())

    def lower(self, scores: Array, to: float = 0.0) -> None:
        self.nats[:, scores] = np.minimum(self.nats[:, scores], to)
        self.ceiling[:, scores] = np.minimum(self.ceiling[:, scores], to + MOST_PER_RUN)
        self.peak = float(self.nats.max())
