"""Keep one copy in memory of what thousands of task types and runs have in common."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from spanwatch_detectors.arrays import Array, zeros

shared: Callable[[Any], Any] = lru_cache(8192)(lambda value: value)
"""An equal value that was seen lately, or else this one. `sys.intern` would keep a text for ever in Python 3.12."""


@lru_cache(64)
def shared_zeros(*shape: int) -> Array:
    """They cannot be written to."""
    table = zeros(*shape)
    table.flags.writeable = False
    return table


def empty_table(width: int) -> Array:
    """A row of counts and a row of sums without any run. It cannot be written to."""
    return shared_zeros(2, width)


def writable(table: Array) -> Array:
    return table if table.flags.writeable else table.copy()


def unless_empty(table: Array) -> Array:
    return table if np.count_nonzero(table) else shared_zeros(*table.shape)
