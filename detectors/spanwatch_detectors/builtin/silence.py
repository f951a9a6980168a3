"""`silence`: an agent stops at a time when it has always been busy."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec import Struct, field

from spanwatch_detectors.api import Alarm, Idle, Options, Properties
from spanwatch_detectors.facts import LateOutcome, OpenRun, RunFacts
from spanwatch_detectors.needs import Need

HOUR, DAY, WEEK = 3600, 86400, 7 * 86400
SLOT = 300
WEEKS_KEPT = 3
MISSED_RUNS = 20
_SLACK = (-HOUR, -HOUR // 2, 0, HOUR // 2, HOUR)
"""A working day may begin or end this much earlier or later than it did, not least when the clocks change."""


class Activity(Struct):
    """When an agent has run, over the last few weeks."""

    days: dict[int, bytearray] = field(default_factory=dict)
    """Runs in each slot of each day, up to 255."""
    first_at: float | None = None
    last_at: float = 0.0
    alarm: str = ""
    """Empty, `unsure` or `sure`."""

    def progress(self) -> float:
        return 0.0 if self.first_at is None else min(1.0, max(self.last_at - self.first_at, 0) / (DAY + HOUR))

    def rewind(self, now: float) -> None:
        """Forget what a clock that was far ahead has dated."""
        self.days = {day: slots for day, slots in self.days.items() if day * DAY <= now}
        self.first_at, self.last_at = self.first_at and min(self.first_at, now), min(self.last_at, now)

    def runs_between(self, start: float, end: float) -> int:
        total, per_day = 0, DAY // SLOT
        first, last = round(start / SLOT), round(end / SLOT)
        for day in range(first // per_day, last // per_day + 1):
            total += sum(self.days.get(day, b"")[max(first - day * per_day, 0) : last - day * per_day])
        return total


def _on_idle(state: Activity, idle: Idle, options: Options) -> Sequence[Alarm]:
    quiet = idle.seconds
    if state.first_at is None or state.alarm == "sure" or not 2 * SLOT <= quiet <= WEEK:
        return ()
    start = state.last_at + idle.downtime
    # The last stretch is left out, so that a scheduled job may run a little late.
    end = start + min(quiet * 0.75, quiet - SLOT)
    missed, sure = _usual_runs(state, start, end, history=state.last_at - state.first_at - HOUR)
    verdict = "sure" if sure else "unsure"
    if missed < MISSED_RUNS or verdict == state.alarm:
        return ()
    state.alarm = verdict
    text = f"No run has arrived for {quiet / 60:.0f} minutes, in which at least {missed} are usual"
    if not sure:
        text += "; this does not page, as the agent is too new to tell an outage from its quiet hours"
    return [Alarm(key=verdict, text=text, at=start + quiet, informational=not sure)]


def _usual_runs(state: Activity, start: float, end: float, history: float) -> tuple[int, bool]:
    """How many runs the agent usually has at these hours, and whether its history is long enough to be sure."""
    span = end - start
    weeks = [n * WEEK for n in range(1, WEEKS_KEPT + 1) if n * WEEK <= history]
    periods = weeks or [n * DAY for n in range(1, 4) if span < n * DAY <= history]
    if not periods:
        return min(state.runs_between(start - (n + 1) * span, start - n * span) for n in range(3)), False
    usual = sorted(min(state.runs_between(start - p + s, end - p + s) for s in _SLACK) for p in periods)
    # The median is taken, so that one earlier outage or holiday at this hour does not excuse this one.
    return usual[(len(usual) - 1) // 2], bool(weeks) or not (_may_be_weekend(start) or _may_be_weekend(end))


def _may_be_weekend(at: float) -> bool:
    """Somewhere on Earth: from Friday noon to Monday noon, UTC."""
    moment = datetime.fromtimestamp(at, UTC)
    return 4.5 <= moment.weekday() + moment.hour / 24 < 7 or (moment.weekday() == 0 and moment.hour < 12)


class Silence:
    name = "silence"
    needs: tuple[Need, ...] = ()
    state_type = Activity
    properties = Properties(
        standalone=True, uses_tools=False, on_idle=_on_idle, progress=Activity.progress, rewind=Activity.rewind
    )

    def observe(self, state: Activity, event: RunFacts | OpenRun | LateOutcome, options: Options) -> Sequence[Alarm]:
        if not isinstance(event, RunFacts):
            return ()
        at = event.ended
        day, slot = divmod(int(at // SLOT), DAY // SLOT)
        if day not in state.days:
            state.days[day] = bytearray(DAY // SLOT)
            if len(state.days) > WEEKS_KEPT * 7 + 2:
                del state.days[min(state.days)]
        if (slots := state.days.get(day)) and slots[slot] < 255:
            slots[slot] += 1
        state.last_at = max(state.last_at, at)
        # One run with a wrong date must not pass for a long and empty history.
        if state.first_at is None or (len(state.days) == 2 and at - state.first_at > WEEKS_KEPT * WEEK):
            state.first_at = at
        if not state.alarm:
            return ()
        state.alarm = ""
        return [Alarm(key=key, text="", at=at, until=at) for key in ("unsure", "sure")]


DETECTOR = Silence()
