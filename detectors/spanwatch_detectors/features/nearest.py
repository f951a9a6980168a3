"""A sample of what a task type's runs have looked like, in which to find those that are most like a new one.

A task type mixes several kinds of run, so its mean describes none. The nearest earlier run is of the same kind, and a
new model moves away from it in whatever direction, with nothing to learn first.

>>> kept = Specimens()
>>> kept.learn(Specimen(bytes([0b0111]), amount=3), 1)
>>> kept.distance(bytes([0b1110])), kept.least_amount(bytes([0b1110]), slack=0.2)
(0.5, 3.0)
"""

from __future__ import annotations

from functools import lru_cache
from zlib import crc32

import numpy as np
from msgspec import Struct, field

from spanwatch_detectors.arrays import FLOAT, Array, zeros
from spanwatch_detectors.parameters import active

WIDTH = 16
"""The bytes in a specimen."""
MAX_SPECIMENS = 128
_WORD = np.dtype("<u8")


class Specimen(Struct, array_like=True, gc=False):
    """A short description of a run, by which similar runs are found."""

    bits: bytes
    """Up to 128 bits, each of which says whether the run has some feature."""
    amount: float = 0.0
    """Something to remember of the run. Of runs with the same bits the least is kept, which rises only slowly."""


class Specimens(Struct, array_like=True, gc=False):
    """A reservoir sample of one task type's distinct specimens, for nearest-neighbour search."""

    kept: bytearray = field(default_factory=bytearray)
    amounts: Array = field(default_factory=lambda: zeros(0))

    def __post_init__(self) -> None:
        if not (len(self.kept) == self.amounts.size * WIDTH <= MAX_SPECIMENS * WIDTH and self.amounts.ndim == 1):
            raise ValueError("a sample of runs has the wrong shape")

    def distance(self, bits: bytes) -> float | None:
        """The Jaccard distance to the nearest specimen, or None while none is kept."""
        if not self.kept:
            return None
        own = _padded(bits)
        if self._place_of(own) >= 0:
            return 0.0
        distances = _distances(bytes(self.kept), own)
        return float(distances[distances.argmin()])

    def least_amount(self, bits: bytes, slack: float) -> float | None:
        """The least amount among the nearest specimen and all that are at most `slack` farther."""
        if not self.kept:
            return None
        distances = _distances(bytes(self.kept), _padded(bits))
        amounts = self.amounts[distances <= distances[distances.argmin()] + slack]
        return float(amounts[amounts.argmin()])

    def learn(self, specimen: Specimen, runs: float) -> None:
        """Once full, each of the baseline's `runs` has the same chance of a place, so the sample spans them all."""
        own = _padded(specimen.bits)
        if (place := self._place_of(own)) >= 0:
            self.amounts[place] = min(specimen.amount, self.amounts.item(place) + active().specimen_max_rise)
        elif len(self.amounts) < MAX_SPECIMENS:
            self.kept += own
            self.amounts = np.concatenate((self.amounts, (specimen.amount,)), dtype=FLOAT)
        elif (place := crc32(own, crc32(self.kept)) % (int(runs) + 1)) < MAX_SPECIMENS:
            self.kept[place * WIDTH : (place + 1) * WIDTH] = own
            self.amounts[place] = specimen.amount

    def _place_of(self, own: bytes) -> int:
        """The index of a specimen, which is negative if it is not kept."""
        start = self.kept.find(own)
        while start > 0 and start % WIDTH:
            start = self.kept.find(own, start + 1)
        return start // WIDTH


@lru_cache(1)
def _distances(kept: bytes, own: bytes) -> Array:
    """Two detectors describe a run by its answer, so the second mostly asks what the first did."""
    others, copies = np.frombuffer(kept, _WORD), np.frombuffer(own * (len(kept) // WIDTH), _WORD)
    apart, either = np.bitwise_count(others ^ copies), np.bitwise_count(others | copies)
    distances: Array = (apart[::2] + apart[1::2]) / np.maximum(either[::2] + either[1::2], 1)
    return distances


def _padded(bits: bytes) -> bytes:
    return bits[:WIDTH].ljust(WIDTH, b"\0")
