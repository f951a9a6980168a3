"""The half of `failed_runs` that watches runs which never end.

The shared test cannot judge them. Their task type is lost with their top span, and they arrive an idle timeout after
the runs that ended beside them. So runs are counted by the minute of their last span, over all task types.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import log

from msgspec import Struct, field

from spanwatch_detectors.api import Alarm, Options
from spanwatch_detectors.facts import LateOutcome, OpenRun, RunFacts
from spanwatch_detectors.needs import Need
from spanwatch_detectors.parameters import active

_KEY = "unfinished"
_MINUTE = 60
_MAX_MINUTES = 480
_SPARE_MINUTES = 30
"""Old minutes are dropped this many at a time, as finding the oldest means reading them all."""
_MAX_WINDOW = 120


class Count(Struct, array_like=True, gc=False):
    """Some runs, and how many of them never ended."""

    runs: int = 0
    unfinished: int = 0

    @property
    def share(self) -> float:
        return self.unfinished / self.runs

    @property
    def log_likelihood(self) -> float:
        return sum(part * log(part / self.runs) for part in (self.unfinished, self.runs - self.unfinished) if part)

    def plus(self, other: Count, sign: int = 1) -> Count:
        return Count(self.runs + sign * other.runs, self.unfinished + sign * other.unfinished)


class Endings(Struct):
    """The latest minutes in which an agent ran, and the stretch of them that is being reported."""

    minutes: dict[int, Count] = field(default_factory=dict)
    since: int | None = None
    until: float = 0.0
    usual: float = 0.0

    def latest(self) -> list[tuple[int, Count]]:
        """The minutes that count, in order."""
        return sorted(self.minutes.items())[-_MAX_MINUTES:]

    def rewind(self, now: float) -> None:
        self.minutes = {minute: count for minute, count in self.minutes.items() if minute * _MINUTE <= now}


class UnfinishedRuns:
    name = "failed_runs"
    needs: tuple[Need, ...] = ()
    state_type = Endings

    def observe(self, state: Endings, event: RunFacts | OpenRun | LateOutcome, options: Options) -> Sequence[Alarm]:
        if not isinstance(event, RunFacts) or event.continued or event.paused:
            return ()
        minute, minutes = int(event.ended // _MINUTE), state.minutes
        over: list[Alarm] = []
        if state.since is not None and event.ended > state.until:
            # The fault is over, and must count neither as normal nor as evidence of the next one.
            minutes = state.minutes = {each: count for each, count in state.latest() if each < state.since}
            state.since, over = None, [Alarm(key=_KEY, text="", at=event.ended, until=event.ended)]
        if (count := minutes.get(minute)) is None:
            if len(minutes) >= _MAX_MINUTES + _SPARE_MINUTES:
                minutes = state.minutes = dict(state.latest())
            count = minutes[minute] = Count()
        count.runs += 1
        if event.complete or event.cancelled:
            return over
        count.unfinished += 1
        return _judge(state, event, minute) if count.unfinished == 1 and not over else over


def _judge(state: Endings, run: RunFacts, minute: int) -> Sequence[Alarm]:
    # Later minutes are left out, as their unfinished runs have yet to arrive.
    past = [(each, count) for each, count in reversed(state.latest()) if each <= minute]
    is_new = state.since is None
    if state.since is None:
        if (found := _rise(past)) is None:
            return ()
        state.since, state.usual = found
    recent = [(each, count) for each, count in past[:_MAX_WINDOW] if each >= state.since]
    hit = [each for each, count in recent if count.unfinished][: active().unfinished_minutes]
    latest = _total([count for each, count in recent if each >= hit[-1]]) if hit else None
    if latest is None or not (is_new or _is_large(latest.share, state.usual)):
        return ()
    # It is over after a pause that is long beside the gaps between these runs.
    state.until = max(state.until, max(state.minutes) * _MINUTE + max(1800, 2 * (hit[0] - hit[-1]) * _MINUTE))
    # It is raised only once, so that accepting it ends it.
    if not is_new:
        return ()
    text = f"Runs that never end rose from {state.usual:.0%} to {_total([count for _, count in recent]).share:.0%}"
    if run.calls:
        text += f"; the latest got as far as calling {run.calls[-1].scope}"
    return [Alarm(key=_KEY, text=text, at=run.ended, trace_id=run.trace_id)]


def _rise(past: Sequence[tuple[int, Count]]) -> tuple[int, float] | None:
    """The minute since which the share has surely been much higher, and the share before it. This is a G-test."""
    p, whole = active(), _total([count for _, count in past])
    window, hits = Count(), list[Count]()
    best, found = p.unfinished_threshold, None
    for minute, count in past[:_MAX_WINDOW]:
        window = window.plus(count)
        if not count.unfinished:
            continue
        hits.append(count)
        before = whole.plus(window, -1)
        if len(hits) < p.unfinished_minutes or before.runs < p.warm_up_runs:
            continue
        # A restart cuts off all runs at once, so the worst minute is left out.
        rest = window.plus(max(hits, key=lambda each: each.unfinished), -1)
        nats = rest.log_likelihood + before.log_likelihood - rest.plus(before).log_likelihood
        if nats > best and _is_large(rest.share, before.share):
            best, found = nats, (minute, before.share)
    return found


def _is_large(share: float, usual: float) -> bool:
    return share >= usual + max(usual, active().unfinished_min_step)


def _total(counts: Sequence[Count]) -> Count:
    return Count(sum(count.runs for count in counts), sum(count.unfinished for count in counts))
