"""Turn inputs from partitions that are read at different speeds back into one sequence in order of arrival."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterator
from operator import itemgetter
from typing import Generic, TypeVar

from msgspec import Struct, field

COARSE_SECONDS = 30

Item = TypeVar("Item")


class Timeline(Struct, Generic[Item]):
    """A reorder buffer with a clock in whole seconds. Each input is held until the clock passes its arrival."""

    clock: int = 0
    last_input: float = 0.0
    held: list[tuple[float, Item]] = field(default_factory=list)

    def advance(self, to: int, fine: float, coarse: float) -> Iterator[tuple[float, Item | None]]:
        """Yield `(time, input)` for each input that is due, and `(time, None)` for each tick.

        One call can cross hours of a backlog. It ticks each second for `fine` seconds after an input, less often
        until `coarse` seconds after it, and then jumps to `to`.
        """
        to = max(to, self.clock)
        self.held.sort(key=itemgetter(0))
        count = bisect_right(self.held, to, key=itemgetter(0))
        due, self.held = self.held[:count], self.held[count:]
        for at, item in due:
            yield from self._tick_until(math.ceil(at) - 1, fine, coarse)
            self.last_input = max(at, self.clock)
            yield self.last_input, item
        yield from self._tick_until(to, fine, coarse)

    def _tick_until(self, end: int, fine: float, coarse: float) -> Iterator[tuple[float, None]]:
        while self.clock < end:
            quiet = self.clock - self.last_input
            stride = 1 if quiet <= fine else COARSE_SECONDS if quiet <= coarse else end - self.clock
            self.clock = min(end, self.clock + stride)
            yield self.clock, None
