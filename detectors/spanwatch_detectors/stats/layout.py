"""Where each signal sits in the vectors that the statistics work on."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from spanwatch_detectors.api import Direction, Signal
from spanwatch_detectors.arrays import FLOAT, HALF, Array
from spanwatch_detectors.parameters import active
from spanwatch_detectors.stats.definitions import Definition
from spanwatch_detectors.stats.scores import Score, min_deviation, priority, shapes

_LARGEST_VALUE = 1e12


class Layout:
    """The columns that a run is expanded to, for one set of signals under the parameters that were active.

    In order, they are the signals' values; each amount's level (its value, on a log scale where asked); each amount's
    spread (its squared residual); the features of fingerprints; and the scores. Stored state knows them by name.
    """

    def __init__(self, signals_by_detector: Mapping[str, Sequence[Signal]]) -> None:
        self.signals = [signal for signals in signals_by_detector.values() for signal in signals]
        self.owners = [owner for owner, signals in signals_by_detector.items() for _ in signals]
        """The detector of each signal."""
        self.detectors = frozenset(self.owners)
        self.names = [f"{owner}.{signal.name}" for owner, signal in zip(self.owners, self.signals, strict=True)]
        self.index = {name: index for index, name in enumerate(self.names)}
        self.main_signals = {owner: self.names[self.owners.index(owner)] for owner in self.owners}
        self.definitions = {name: Definition.of(self.signal(name)) for name in self.names}
        self.stakes = np.array(active().stakes, FLOAT)[:, None]
        self._place_amounts()
        self._place_scores()
        self._place_columns()
        self._describe_scores()
        self._describe_columns()
        self._place_seasonal()
        self._masks: dict[frozenset[str], Array] = {}
        self._signal_masks: dict[tuple[str, ...], Array] = {}
        self._weights: dict[frozenset[str], Array] = {}

    def _place_amounts(self) -> None:
        self.amounts = np.array([i for i, signal in enumerate(self.signals) if signal.unit != "share"], np.intp)
        self.level_of = {int(signal): len(self.signals) + place for place, signal in enumerate(self.amounts)}
        amounts = [self.signals[i] for i in self.amounts]
        self._logged = np.array([signal.log_offset is not None for signal in amounts], bool)
        self._offset = np.array([signal.log_offset or 0.0 for signal in amounts], FLOAT)
        self.min_variance = np.array([min_deviation(signal) for signal in amounts], FLOAT) ** 2

    def _place_scores(self) -> None:
        self.scores: list[Score] = []
        sources, slopes, intercepts = [], [], []
        for index, signal in enumerate(self.signals):
            for direction, sign in ((Direction.UP, 1), (Direction.DOWN, -1)):
                if signal.direction not in (direction, Direction.BOTH):
                    continue
                other, way = signal.sign_of or (signal.name, direction)
                reported = self.index[f"{self.owners[index]}.{other}"], way is Direction.UP
                for kind, (midpoint, slope) in shapes(signal).items():
                    name = f"{self.names[index]}:{direction.value}:{kind}"
                    self.scores.append(Score(name, index, sign > 0, kind, *reported))
                    sources.append(self.level_of.get(index, index))
                    slopes.append(sign * slope)
                    # An amount's two directions mirror each other about zero, and a share's about one half.
                    intercepts.append(-slope * midpoint * (sign if kind == "hit" else 1))
        self._sources = np.array(sources, np.intp)
        self._slopes, self._intercepts = np.array(slopes, FLOAT), np.array(intercepts, FLOAT)
        self.first_scores = {
            (self.names[score.signal], score.up): place for place, score in reversed(list(enumerate(self.scores)))
        }
        """The place of the first score of each signal and direction."""
        self.score_index = {score.name: index for index, score in enumerate(self.scores)}

    def _place_columns(self) -> None:
        self.columns, self._column_signal = list(self.names), list(range(len(self.signals)))

        def append(columns: list[tuple[int, str]]) -> slice:
            self._column_signal += [signal for signal, _ in columns]
            self.columns += [name for _, name in columns]
            return slice(len(self.columns) - len(columns), len(self.columns))

        self.levels = append([(i, f"{self.names[i]}:level") for i in self.amounts])
        self.spreads = append([(i, f"{self.names[i]}:spread") for i in self.amounts])
        first = len(self.columns)
        self.fingerprints: dict[int, slice] = {}
        """Each fingerprint's part of the features, by the index of its signal."""
        for i, signal in enumerate(self.signals):
            if signal.features:
                part = append([(i, f"{self.names[i]}:{place}") for place in range(len(signal.features))])
                self.fingerprints[i] = slice(part.start - first, part.stop - first)
        self.featured = slice(first, len(self.columns))
        self.feature_slices = {self.owners[signal]: part for signal, part in self.fingerprints.items()}
        self.no_features = np.full(len(self.columns) - first, np.nan, FLOAT)
        self.scored = append([(score.signal, score.name) for score in self.scores])

    def _describe_scores(self) -> None:
        self.score_signals = np.array([score.signal for score in self.scores], np.intp)
        signals = [self.signals[score.signal] for score in self.scores]
        self.is_fault = np.array([signal.fault for signal in signals], bool)
        self.is_rank = np.array([score.kind == "rank" for score in self.scores], bool)
        self.ranks = [(place, self.scores[place]) for place in self.is_rank.nonzero()[0].tolist()]
        self.priorities = np.array([priority(self.signals[score.signal], score.kind) for score in self.scores], FLOAT)
        # A weight above 1 would void the bound on false pages.
        self.weights = np.array([min(signal.weight, 1.0) for signal in signals], FLOAT)
        self.margins = np.array([signal.margin for signal in signals], FLOAT) * ~self.is_rank
        self.is_up = np.array([score.up for score in self.scores], bool)
        self.is_two_way = np.array([signal.direction is Direction.BOTH for signal in signals], bool)
        self.is_segmented = ~np.array([_is_habit(signal) for signal in signals], bool)
        """The scores that each segment is tested on. Customers differ in their habits, and change them."""
        aspects = [signal.aspect for signal in signals]
        self.aspects = [np.array(aspects) == aspect for aspect in dict.fromkeys(filter(None, aspects))]
        """For each aspect, a mask of its scores."""

    def _describe_columns(self) -> None:
        self.column_signals = np.array(self._column_signal, np.intp)
        signals = [self.signals[i] for i in self._column_signal]
        self.is_novelty = np.array([signal.novelty for signal in signals], bool)
        self.is_settling = np.array([signal.settling for signal in signals], FLOAT)
        self.is_sparse = np.array([signal.sparse for signal in signals], bool)
        waiting_weights = [active().habit_waiting_weight if _is_habit(signal) else 1 for signal in signals]
        self.waiting_weights = np.array(waiting_weights, FLOAT)
        self.is_inexcusable = np.array([signal.inexcusable for signal in signals], bool)
        self._inexcusable = self.is_inexcusable[: len(self.signals)].nonzero()[0]
        self.is_relative = np.zeros(len(signals), bool)
        """The columns that depend on the baseline that the run met."""
        self.is_relative[self.spreads] = True
        self.is_relative[self.scored] = [score.kind not in ("hit", "rank") for score in self.scores]

    def _place_seasonal(self) -> None:
        signals = {i: each for i, each in enumerate(self.signals) if each.seasonal and each.log_offset is not None}
        self.seasonal = np.array([i for i in signals if i in self.level_of], np.intp)
        self.seasonal_names = tuple(self.names[i] for i in self.seasonal)
        self.seasonal_levels = np.array([self.level_of[i] for i in self.seasonal], np.intp)
        ways = [[signals[i].direction is not other for i in self.seasonal] for other in (Direction.DOWN, Direction.UP)]
        self.seasonal_ways = np.array(ways, FLOAT)
        """A row that is 1 where a rise matters, and one where a fall does."""

    def lowered(self, values: Array, rise: Array) -> Array:
        """The values, with the seasonal ones lower by this on the log scale."""
        lowered, offsets = values.copy(), self._offset[self.seasonal_levels - self.levels.start]
        lowered[self.seasonal] = (values[self.seasonal] + offsets) * np.exp(-rise) - offsets
        return lowered

    def shows_inexcusable(self, values: Array) -> bool:
        return any(value > 0 for value in values[self._inexcusable].tolist())

    def signal(self, name: str) -> Signal:
        return self.signals[self.index[name]]

    def vector(self, values: Sequence[float | None]) -> Array:
        """None becomes NaN, which every later step reads as "not observed"."""
        return np.minimum(np.maximum(np.array(values, np.float64), -_LARGEST_VALUE), _LARGEST_VALUE).astype(FLOAT)

    def expand(self, values: Array, features: Array, means: Array, variance: Array, widening: Array) -> Array:
        """All columns of a run, given the forecast of each column and the variance of each amount."""
        levels = values[self.amounts] + self._offset
        np.log(np.maximum(levels, 1e-9), out=levels, where=self._logged)
        deviation = np.sqrt(variance * widening[self.levels])
        residuals = (levels - means[self.levels]) / deviation
        spreads = np.minimum(residuals * residuals, active().max_squared_residual) * variance
        scores = np.tanh(np.concatenate((values, residuals))[self._sources] * self._slopes + self._intercepts)
        return np.concatenate((values, levels, spreads, features, scores * HALF + HALF))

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

    def signal_mask(self, names: tuple[str, ...]) -> Array:
        """True in the columns of these signals."""
        if names not in self._signal_masks:
            self._signal_masks[names] = np.array([self.names[i] in names for i in self._column_signal], bool)
        return self._signal_masks[names]

    def weights_of(self, detectors: frozenset[str]) -> Array:
        """The weight of each score, which is 0 for those of other detectors."""
        if (weights := self._weights.get(detectors)) is None:
            weights = self._weights[detectors] = self.weights * self.mask(detectors)[self.scored]
        return weights


def _is_habit(signal: Signal) -> bool:
    """Whether it says how the agent works, and is no kind of trouble."""
    return signal.direction is Direction.BOTH or signal.novelty or bool(signal.features)
