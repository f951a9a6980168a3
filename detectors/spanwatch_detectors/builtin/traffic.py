"""`traffic`: far more runs arrive than is usual for this hour."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, sqrt
from statistics import median_high

from msgspec import Struct, field

from spanwatch_detectors.api import Alarm, Idle, Options, Properties
from spanwatch_detectors.facts import LateOutcome, OpenRun, RunFacts
from spanwatch_detectors.needs import Need
from spanwatch_detectors.parameters import active

SLOT = 600
_EASED = 2 / 3
"""A surge is over below this fraction of the runs that begin one."""
# These are in slots.
_HOUR, _DAY, _WEEK = 6, 144, 7 * 144
_KEPT = 2 * _WEEK + 3 * _HOUR
_LEARNING = 3 * _HOUR
_AROUND = range(-_DAY // 2, _DAY // 2)


class Volume(Struct):
    """An agent's runs in each ten minutes of the last two weeks."""

    slots: dict[int, int] = field(default_factory=dict)
    latest: int = 0
    history: int = 0
    """The slots between the earliest and the latest."""
    usual: float | None = None
    """The runs that are usual in the hour up to the latest slot, once it has been worked out."""
    alarmed: bool = False

    def progress(self) -> float:
        return min(1.0, self.history / _LEARNING)

    def rewind(self, now: float) -> None:
        self.slots = {slot: runs for slot, runs in self.slots.items() if slot * SLOT <= now}
        self.latest = 0

    def hour_to(self, slot: int) -> int:
        return sum(filter(None, map(self.slots.get, range(slot, slot - _HOUR, -1))))

    def advance(self, slot: int) -> None:
        first = next(iter(self.slots), slot)
        while slot - first > _KEPT:
            del self.slots[first]
            first = next(iter(self.slots), slot)
        self.latest, self.history = slot, slot - first
        self.usual = None

    def find_usual(self) -> float:
        """It is infinite where earlier days say nothing, as after a long outage."""

        def busiest_near(then: int) -> int:
            """A peak or a scheduled job may come an hour early or late, not least when the clocks change."""
            return max(self.hour_to(then + offset) for offset in range(-_HOUR, _HOUR + 1, 2))

        def earlier(period: int, within: int) -> list[int]:
            times = range(self.latest - period, self.latest - min(self.history, within) - 1, -period)
            active_days = (then for then in times if any(then + each in self.slots for each in _AROUND))
            return list(map(busiest_near, active_days))

        if self.history < _DAY + _HOUR:
            return max(self.hour_to(self.latest - back) for back in range(2 * _HOUR, self.history, 2))
        days = earlier(_DAY, _WEEK)
        return max([median_high(days), *earlier(_WEEK, _KEPT)]) if days else inf


def _end(state: Volume, at: float) -> Sequence[Alarm]:
    was_alarmed, state.alarmed = state.alarmed, False
    return [Alarm(key="surge", text="", at=at, until=at)] if was_alarmed else ()


def _on_idle(state: Volume, idle: Idle, options: Options) -> Sequence[Alarm]:
    return _end(state, state.latest * SLOT + idle.seconds) if idle.seconds >= _HOUR * SLOT else ()


class Traffic:
    name = "traffic"
    needs: tuple[Need, ...] = ()
    state_type = Volume
    properties = Properties(
        standalone=True, uses_tools=False, on_idle=_on_idle, progress=Volume.progress, rewind=Volume.rewind
    )

    def observe(self, state: Volume, event: RunFacts | OpenRun | LateOutcome, options: Options) -> Sequence[Alarm]:
        if not isinstance(event, RunFacts) or event.continued:
            return ()
        p, slot = active(), int(event.ended // SLOT)
        if slot > state.latest:
            state.advance(slot)
        elif slot not in state.slots and slot < state.latest - _HOUR:
            return ()
        state.slots[slot] = state.slots.get(slot, 0) + 1
        if state.history < _LEARNING or slot < state.latest:
            return _end(state, event.ended) if state.history < _LEARNING else ()
        if (runs := state.hour_to(slot)) < p.surge_min_runs * _EASED:
            return _end(state, event.ended)
        usual = state.usual = state.find_usual() if state.usual is None else state.usual
        limit = max(usual * p.surge_factor, usual + p.surge_min_runs + p.surge_deviations * sqrt(usual))
        if runs < limit * _EASED:
            return _end(state, event.ended)
        if runs < limit or state.alarmed:
            return ()
        state.alarmed, is_young = True, state.history < _DAY + _HOUR
        text = f"{runs:,} runs have arrived within an hour, where up to {usual:,.0f} are usual"
        text += "; the agent is too new to tell a surge from its busy hours" if is_young else " at this time of day"
        return [Alarm(key="surge", text=text, at=event.ended, informational=is_young)]


DETECTOR = Traffic()
