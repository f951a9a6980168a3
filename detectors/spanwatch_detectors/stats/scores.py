"""The scores of a signal, which are what the bets are placed on.

A score lies between 0 and 1, and is high when the run is high (or low) for its task type. A signal that is 0 or 1 is
its own score. Any other, an amount, has three for each direction: smooth steps that stand in for its mid-rank, its
tail and its far tail. A ranked signal also has its true rank.
"""

from __future__ import annotations

from dataclasses import dataclass

from spanwatch_detectors.api import Direction, Signal
from spanwatch_detectors.parameters import active


@dataclass(frozen=True, slots=True)
class Score:
    """One score of one signal in one direction. Signals are given by their index in the layout."""

    name: str
    signal: int
    up: bool
    kind: str
    reported: int
    """The signal whose move this is evidence of, which is its own unless it is the sign of another."""
    reported_up: bool

    @property
    def lasting(self) -> str:
        """The score that stays high while the shift lasts. A rank does not, once it is among faulty runs."""
        return self.name.removesuffix("rank") + "mid" if self.kind == "rank" else self.name


def shapes(signal: Signal) -> dict[str, tuple[float, float]]:
    """By kind of score, the input at which it is one half, and its slope there."""
    if signal.unit == "share":
        return {"hit": (0.5, 20.0)}
    p = active()
    kinds = {"mid": p.mid_shape, "tail": p.tail_shape}
    if not signal.features:
        kinds["far"] = p.far_shape
    if signal.ranked:
        # The column stays at one half, the mean of any rank. `ranks.with_ranks` gives the values to bet on.
        kinds["rank"] = (0.0, 0.0)
    return kinds


def priority(signal: Signal, kind: str) -> int:
    """1 for a test with the whole budget of false pages, 0 for the ordinary share, and -1 for that share of it."""
    # Most agents never show a given fault, and a rank has no baseline to be wrong about.
    if signal.fault or kind == "rank":
        return 1
    # The far tails of a two-way signal are lumpy, as when a task sometimes needs no call.
    return -1 if kind == "far" and signal.direction is Direction.BOTH else 0


def min_deviation(signal: Signal) -> float:
    """The least standard deviation that an amount's level is taken to have."""
    p = active()
    return min(signal.min_step / 2, p.plain_min_deviation) + 1e-6 if signal.log_offset is None else p.log_min_deviation
