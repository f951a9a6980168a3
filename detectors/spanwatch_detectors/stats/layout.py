"""Where each signal sits in the vectors that the statistics work on.

A run becomes one vector of columns: its signals' values; for each amount (a signal that is not 0 or 1) its level, on
a log scale where asked, and its squared residual; the features of fingerprints; then the scores. A score lies between
0 and 1 and is high when the run is high (or low) for its task type. An amount has three for each direction, which
play the parts of its mid-rank, its tail and its far tail. A ranked signal also has its true rank.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from spanwatch_detectors.api import Direction, Signal
from spanwatch_detectors.arrays import FLOAT, Array
from spanwatch_detectors.stats.cusum import STAKES

# Name, then the residual in standard deviations at which the score is one half, and how steeply it turns there.
_AMOUNT_SCORES = (("mid", 0.0, 0.9), ("tail", 1.2, 2.0), ("far", 2.6, 3.0))
_SHARE_SCORES = (("hit", 0.0, 20.0),)
_RANK_SCORE = ("rank", 0.0, 0.0)
"""Its column is always one half, which is the mean of any rank. The bets are on `ranks.with_ranks`."""
_RELATIVE = ("spread", "mid", "tail", "far")
_LOG_RESOLUTION = 0.04
_LARGEST_VALUE = 1e12
_FAULT_WEIGHT = 1.25
"""Most agents never show a given fault, so its tests use almost none of their share of the budget."""
_RANK_WEIGHT = 1.2
"""A rank has no baseline to be wrong about."""
_FAR_WEIGHT = 0.9
"""Of a signal that moves both ways. Its far tails are lumpy, as when a task now and then needs no call."""


@dataclass(frozen=True, slots=True)
class Score:
    name: str
    signal: int
    up: bool
    kind: str
    reported: int
    reported_up: bool
    """The move that it is evidence of, which is its own unless the signal is a sign of another."""

    @property
    def lasting(self) -> str:
        """The score that stays high while the shift lasts. A rank does not, once it is among faulty runs."""
        return self.name.removesuffix("rank") + "mid" if self.kind == "rank" else self.name


def _kinds(signal: Signal) -> tuple[tuple[str, float, float], ...]:
    if signal.unit == "share":
        return _SHARE_SCORES
    return _AMOUNT_SCORES[: 2 if signal.features else 3] + ((_RANK_SCORE,) if signal.ranked else ())


def _weight(signal: Signal, kind: str) -> float:
    if signal.fault or kind == "rank":
        return signal.weight * (_FAULT_WEIGHT if signal.fault else _RANK_WEIGHT)
    return signal.weight * (_FAR_WEIGHT if kind == "far" and signal.direction is Direction.BOTH else 1)


def _waiting_weight(signal: Signal) -> float:
    """How much a run counts while it waits to be admitted.

    At 0, a baseline's chance error would pile up as evidence; at 1, the test is exact but a fault partly hides
    itself. The error matters most for rare events.
    """
    return 0.5 if signal.features or signal.direction is Direction.BOTH else 1.0


class Layout:
    def __init__(self, signals_by_detector: Mapping[str, Sequence[Signal]]) -> None:
        self.signals = [signal for signals in signals_by_detector.values() for signal in signals]
        self.owners = [owner for owner, signals in signals_by_detector.items() for _ in signals]
        self.names = [f"{owner}.{signal.name}" for owner, signal in zip(self.owners, self.signals, strict=True)]
        self.index = {name: index for index, name in enumerate(self.names)}
        self.amounts = np.array([i for i, signal in enumerate(self.signals) if signal.unit != "share"], np.intp)
        self._place_scores()
        amounts = [self.signals[i] for i in self.amounts]
        self._logged = np.array([signal.log_offset is not None for signal in amounts], bool)
        self._offset = np.array([signal.log_offset or 0.0 for signal in amounts], FLOAT)
        floors = [min(s.min_step / 2, 0.1) + 1e-6 if s.log_offset is None else _LOG_RESOLUTION for s in amounts]
        self.least_variance = np.array(floors, FLOAT) ** 2

        width, extra = len(self.signals), len(amounts)
        self.values = slice(0, width)
        self.levels = slice(width, width + extra)
        self.spreads = slice(width + extra, width + 2 * extra)
        features = [(i, place) for i, signal in enumerate(self.signals) for place in range(len(signal.features))]
        first = width + 2 * extra
        self.featured = slice(first, first + len(features))
        self.scored = slice(first + len(features), None)
        self.fingerprints = {
            i: slice(start, start + len(self.signals[i].features))
            for start, (i, place) in enumerate(features)
            if not place
        }
        """By signal, its part of the features."""
        self.feature_slices = {self.owners[signal]: part for signal, part in self.fingerprints.items()}
        self.detectors = frozenset(self.owners)
        self.main_signals = {owner: self.names[self.owners.index(owner)] for owner in self.owners}
        self.no_features = np.full(len(features), np.nan, FLOAT)
        self.level_of = {int(signal): width + place for place, signal in enumerate(self.amounts)}
        self.columns = [
            *self.names,
            *(f"{self.names[i]}:{part}" for part in ("level", "spread") for i in self.amounts),
            *(f"{self.names[i]}:{place}" for i, place in features),
            *(score.name for score in self.scores),
        ]
        self._column_signal = [*range(width), *self.amounts, *self.amounts, *(i for i, _ in features)]
        self._column_signal += [score.signal for score in self.scores]
        self.is_novelty = np.array([self.signals[i].novelty for i in self._column_signal], bool)
        self.is_settling = np.array([self.signals[i].settling for i in self._column_signal], FLOAT)
        self.is_relative = np.array([":" in name and name.split(":")[-1] in _RELATIVE for name in self.columns], bool)
        """The columns that depend on the baseline that the run met."""
        self.score_signals = np.array([score.signal for score in self.scores], np.intp)
        scored = [self.signals[score.signal] for score in self.scores]
        self.is_fault = np.array([signal.fault for signal in scored], bool)
        self.is_rank = np.array([score.kind == "rank" for score in self.scores], bool)
        self.ranks = [(place, score) for place, score in enumerate(self.scores) if score.kind == "rank"]
        self.weights = np.array([_weight(self.signals[score.signal], score.kind) for score in self.scores], FLOAT)
        self.margins = np.array([signal.margin for signal in scored], FLOAT) * ~self.is_rank
        self.aspects = [
            np.array([signal.aspect == aspect for signal in scored], bool)
            for aspect in dict.fromkeys(signal.aspect for signal in scored if signal.aspect)
        ]
        """The scores of each."""
        self.waiting_weights = np.array([_waiting_weight(self.signals[i]) for i in self._column_signal], FLOAT)
        self._masks: dict[frozenset[str], Array] = {}
        self._weights: dict[tuple[frozenset[str], float], Array] = {}

    def _place_scores(self) -> None:
        self.scores: list[Score] = []
        sources, slopes, intercepts = [], [], []
        for index, signal in enumerate(self.signals):
            is_share = signal.unit == "share"
            source = index if is_share else len(self.signals) + list(self.amounts).index(index)
            for direction, sign in ((Direction.UP, 1), (Direction.DOWN, -1)):
                if signal.direction not in (direction, Direction.BOTH):
                    continue
                other, way = signal.sign_of or (signal.name, direction)
                reported = self.index[f"{self.owners[index]}.{other}"], way is Direction.UP
                for kind, turn, slope in _kinds(signal):
                    name = f"{self.names[index]}:{direction.value}:{kind}"
                    self.scores.append(Score(name, index, sign > 0, kind, *reported))
                    sources.append(source)
                    slopes.append(sign * slope)
                    intercepts.append(-slope * (sign * 0.5 if is_share else turn))
        self._sources = np.array(sources, np.intp)
        self._slopes, self._intercepts = np.array(slopes, FLOAT), np.array(intercepts, FLOAT)
        self.first_scores = {
            (self.names[score.signal], score.up): place for place, score in reversed(list(enumerate(self.scores)))
        }
        """By signal and whether it rises."""
        self.score_index = {score.name: index for index, score in enumerate(self.scores)}

    def vector(self, values: Sequence[float | None]) -> Array:
        """None becomes NaN, which every later step reads as "not observed"."""
        return np.minimum(np.maximum(np.array(values, np.float64), -_LARGEST_VALUE), _LARGEST_VALUE).astype(FLOAT)

    def expand(self, values: Array, features: Array, centre: Array, variance: Array, widening: Array) -> Array:
        """All columns of a run, given the expected level and variance of each amount."""
        levels = values[self.amounts] + self._offset
        np.log(np.maximum(levels, 1e-9), out=levels, where=self._logged)
        deviation = np.sqrt(variance * widening)
        residuals = (levels - centre) / deviation
        # Capped, or one wild run would widen its task type's spread for good.
        spreads = np.minimum(residuals * residuals, 25) * variance
        scores = np.tanh(np.concatenate((values, residuals))[self._sources] * self._slopes + self._intercepts)
        return np.concatenate((values, levels, spreads, features, scores * 0.5 + 0.5))

    def move(self, table: Array, step: Array) -> None:
        """Shift counts and sums as if each run's logged levels had been higher by their part of `step`."""
        (counts, sums), levels, amounts = table, self.levels, self.amounts
        rise = step[levels] * self._logged
        sums[levels] += counts[levels] * rise
        sums[amounts] = np.where(
            rise,
            np.maximum(sums[amounts] + (sums[amounts] + counts[amounts] * self._offset) * np.expm1(rise), 0),
            sums[amounts],
        )

    def mask(self, detectors: Iterable[str]) -> Array:
        """True in the columns of these detectors."""
        key = frozenset(detectors)
        if key not in self._masks:
            self._masks[key] = np.array([self.owners[i] in key for i in self._column_signal], bool)
        return self._masks[key]

    def weights_of(self, detectors: frozenset[str], factor: float = 1.0) -> Array:
        """Of each stake on each score, and 0 for those of other detectors."""
        if (weights := self._weights.get((detectors, factor))) is None:
            row = self.weights * self.mask(detectors)[self.scored] * FLOAT(factor)
            weights = self._weights[detectors, factor] = np.tile(row, (len(STAKES), 1))
        return weights

    def signal(self, name: str) -> Signal:
        return self.signals[self.index[name]]

    def main_signal(self, detector: str) -> int:
        return self.owners.index(detector)
