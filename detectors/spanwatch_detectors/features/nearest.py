"""A sample of what a task type's runs have looked like, in which to find those that are most like a new one.

A task type mixes several kinds of run, so its mean describes none. The nearest earlier run is of the same kind, and a
new model moves away from it in whatever direction, with nothing to learn first.

>>> kept = Specimens()
>>> kept.learn(Specimen(bytes([0b0111]), amount=3), 1)
>>> kept.distance(bytes([0b1110])), kept.least_amount(bytes([0b1110]), slack=0.2)
(0.5, 3.0)
"""

from __future__ import annotations

from zlib import crc32

import numpy as np
from msgspec import Struct, field

from spanwatch_detectors.arrays import FLOAT, Array, zeros

WIDTH = 16
"""Bytes in a specimen."""
MOST = 128
_WORD = np.dtype("<u8")
_MOST_RISE = 0.002
"""Of an amount, in one repeat. It forgets an outlier in time, and no streak lifts it past those of ordinary runs."""


class Specimen(Struct, array_like=True, gc=False):
    bits: bytes
    """Up to 128, each of which says whether the run has some habit."""
    amount: float = 0.0
    """Something to remember of the run. Runs with the same bits share their least, which rises only slowly."""


class Specimens(Struct, array_like=True, gc=False):
    kept: bytearray = field(default_factory=bytearray)
    amounts: Array = field(default_factory=lambda: zeros(0))

    def __post_init__(self) -> None:
        if not (len(self.kept) == self.amounts.size * WIDTH <= MOST * WIDTH and self.amounts.ndim == 1):
            raise ValueError("a sample of runs has the wrong shape")

    def distance(self, bits: bytes) -> float | None:
        """To the nearest: the share of habits that only one of the two has (Jaccard's). None while nothing is kept."""
        if not self.kept:
            return None
        own = _padded(bits)
        if self._place_of(own) >= 0:
            return 0.0
        distances = self._distances(own)
        return float(distances[distances.argmin()])

    def least_amount(self, bits: bytes, slack: float) -> float | None:
        """Of the nearest, and of all that are at most `slack` farther."""
        if not self.kept:
            return None
        distances = self._distances(_padded(bits))
        amounts = self.amounts[distances <= distances[distances.argmin()] + slack]
        return float(amounts[amounts.argmin()])

    def learn(self, specimen: Specimen, runs: float) -> None:
        """Once full, each of the baseline's `runs` has the same chance of a place, so the sample spans them all."""
        own = _padded(specimen.bits)
        if (place := self._place_of(own)) >= 0:
            self.amounts[place] = min(specimen.amount, self.amounts.item(place) + _MOST_RISE)
        elif len(self.amounts) < MOST:
            self.kept += own
            self.amounts = np.concatenate((self.amounts, (specimen.amount,)), dtype=FLOAT)
        elif (place := crc32(own, crc32(self.kept)) % (int(runs) + 1)) < MOST:
            self.kept[place * WIDTH : (place + 1) * WIDTH] = own
            self.amounts[place] = specimen.amount

    def _distances(self, own: bytes) -> Array:
        others, copies = np.frombuffer(self.kept, _WORD), np.frombuffer(own * len(self.amounts), _WORD)
        apart, either = np.bitwise_count(others ^ copies), np.bitwise_count(others | copies)
        distances: Array = (apart[::2] + apart[1::2]) / np.maximum(either[::2] + either[1::2], 1)
        return distances

    def _place_of(self, own: bytes) -> int:
        """Negative if it is not kept."""
        start = self.kept.find(own)
        while start > 0 and start % WIDTH:
            start = self.kept.find(own, start + 1)
        return start // WIDTH


def _padded(bits: bytes) -> bytes:
    return bits[:WIDTH].ljust(WIDTH, b"\0")
