"""The segments of a stream, such as regions and customers: what is normal for each, and which one a shift lies in."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field

from spanwatch_detectors.arrays import Array
from spanwatch_detectors.facts import Segment
from spanwatch_detectors.parameters import active
from spanwatch_detectors.stats.effect_size import EffectSize, Row
from spanwatch_detectors.stats.likelihood import log_likelihood

MAX_SEGMENTS = 500
_MOST_RUNS = 0.8
"""A value with a larger share of the runs is no place in particular, and the test of all runs covers it."""


class SegmentRecord(Struct):
    """What is known of one segment."""

    attribute: str
    value: str | None
    first: int
    last: int = 0
    """The numbers of its first and last runs."""
    last_at: float = 0.0
    runs: int = 0
    weight: float = 0.0
    """Its runs, halved whenever room is made."""
    learnt: Array | None = None
    """Counts and sums of how far its runs were from their forecasts."""
    held: Array | None = None
    """The same of the runs since evidence against it began to gather."""
    rows: list[Row] = field(default_factory=list)
    """Its latest runs, while there is such evidence."""

    @property
    def share(self) -> float:
        return self.runs / (self.last - self.first + 1)

    def offsets(self) -> Array | None:
        """How far it usually is from the rest of the stream, in each column."""
        return None if self.learnt is None else self.learnt[1] / np.maximum(self.learnt[0], 1)

    def learn(self, residuals: Array, is_suspect: bool) -> None:
        p = active()
        if self.held is not None:
            residuals, self.held = residuals + self.held, None
        # What has not been proved in this many runs is how the segment differs from the others.
        if is_suspect and residuals[0].max() < p.warm_up_runs:
            self.held = residuals
        elif self.learnt is None:
            self.learnt = residuals.copy()
        else:
            self.learnt *= 1 - 1 / p.agent_min_runs
            self.learnt += residuals


class Segments(Struct):
    """The segments that have most runs, by key. An attribute that is unique to each run never gets past its first."""

    known: dict[int, SegmentRecord] = field(default_factory=dict)
    runs: int = 0
    dropped: int = 0
    """Recurring values that were forgotten for lack of room since the caller last took this count."""

    def note(self, segments: Sequence[Segment], at: float) -> list[tuple[int, SegmentRecord]]:
        """Count a run. Returns those of its segments that have recurred and are not nearly everywhere."""
        self.runs += 1
        if len(self.known) + len(segments) > MAX_SEGMENTS:
            self._make_room()
        found = []
        for segment in segments:
            record = self.known.get(segment.key)
            if record is None:
                record = self.known[segment.key] = SegmentRecord(segment.attribute, segment.value, self.runs)
            record.value, record.last, record.last_at = record.value or segment.value, self.runs, at
            record.runs, record.weight = record.runs + 1, record.weight + 1
            if record.runs > 2 and record.share <= _MOST_RUNS:
                found.append((segment.key, record))
        return sorted(found, key=lambda pair: pair[1].share) if len(found) > 1 else found

    def tables(self) -> list[Array]:
        return [table for each in self.known.values() for table in (each.learnt, each.held) if table is not None]

    def forget(self, columns: Array) -> None:
        for table in self.tables():
            table[:, columns] = 0

    def locate(self, size: EffectSize) -> int | None:
        """The segment that a shift of all runs is confined to, if there is one."""
        places: dict[int, list[int]] = {}
        for place, row in enumerate(size.rows):
            for key in row.segments:
                places.setdefault(key, []).append(place)
        best, found = (0.0, 0.0), None
        for key, own in places.items():
            record = self.known.get(key)
            if record and record.value and active().culprit_min_runs <= len(own) <= _MOST_RUNS * len(size.rows):
                # Runs from before its first say nothing, as the shift may have begun only then.
                inside, outside = size.excess[own], np.delete(size.excess, own)[own[0] :]
                nats = nats_apart(inside, outside) if is_confined(inside, outside) else 0.0
                if nats >= active().segment_naming_nats and (nats, -record.share) > best:
                    best, found = (nats, -record.share), key
        return found

    def _make_room(self) -> None:
        ranked = sorted(self.known.items(), key=lambda pair: (bool(pair[1].rows), pair[1].weight, pair[1].last))
        self.dropped += sum(record.runs > 2 for _, record in ranked[: MAX_SEGMENTS // 2])
        self.known = dict(ranked[MAX_SEGMENTS // 2 :])
        for record in self.known.values():
            record.weight /= 2


def nats_apart(inside: Array, outside: Array) -> float:
    """The evidence that a shift shows in a segment's runs and hardly in the others (a G-test), given their excess."""
    if not len(outside) or inside.mean() <= max(outside.mean() / active().fading_size, 0.0):
        return 0.0
    hits = np.array([(each > inside.mean() / 2).sum() for each in (inside, outside)], np.float64)
    runs = np.array([len(inside), len(outside)], np.float64)
    return float(log_likelihood(hits, runs).sum() - log_likelihood(hits.sum(), runs.sum()))


def is_confined(inside: Array, outside: Array) -> bool:
    """Whether all the other runs together add little to the shift."""
    return bool(outside.sum() <= active().fading_size * inside.sum())
