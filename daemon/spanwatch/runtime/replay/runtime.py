"""The runtime for files: the daemon's own assembler and judge, with event time for a clock.

Spans are sorted before they are played, so the order of files and lines never matters.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from pathlib import Path

import msgspec

from spanwatch.pipeline.alerts.model import AlertEvent
from spanwatch.pipeline.assembly.late_arrivals import Output
from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.pipeline.extract.reduced_span import ReducedSpan
from spanwatch.pipeline.otlp.files import OnProblem, OnProgress, read_batches
from spanwatch.pipeline.otlp.model import Batch
from spanwatch.rules.model import RuleSet
from spanwatch.runtime.replay.external_sort import Sorter
from spanwatch.runtime.replay.player import DAY, LONGEST_SILENCE, Player
from spanwatch.runtime.replay.whole_runs import whole_runs
from spanwatch.runtime.wiring import new_assembler
from spanwatch.settings import CoreSettings
from spanwatch_detectors.facts import RunFacts

STRAY_GAP, STRAY_SPANS = 0.9 * DAY, 50
"""Up to `STRAY_SPANS` last spans after `STRAY_GAP` seconds come from a wrong clock, and do not prolong a recording."""
_SPANS_AT_ONCE = 1000
_OUTPUTS_AT_ONCE = 500

_Moment = tuple[float, list[Output], bool]
"""A time, what the assembler closed then, and whether a recording ends there."""

# Big-endian, so that the bytes sort as the numbers do.
_TIME = struct.Struct(">d")
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(ReducedSpan).decode


def read_runs(
    paths: Iterable[Path], rules: RuleSet, settings: CoreSettings, on_problem: OnProblem
) -> Iterator[RunFacts]:
    """Every run in the files, whole and with its outcomes, in order of its end."""
    reader = SpanReader(rules, excerpts=settings.excerpts)
    return whole_runs(read_batches(paths, on_problem, selection=reader.selection), reader, rules)


class Replay:
    """One pass over span files. Call `events`, or `add` each batch and then `play`; `judge` then has the end state."""

    def __init__(self, rules: RuleSet, settings: CoreSettings) -> None:
        self.reader = SpanReader(rules, excerpts=settings.excerpts)
        self.assembler = new_assembler(rules, settings)
        self._player = Player(rules, settings)
        self.judge = self._player.judge
        self.runs = 0
        self._played = 0
        self._sorter = Sorter()
        self._now: float | None = None

    @property
    def spans(self) -> int:
        return self._sorter.count

    @property
    def end(self) -> float:
        """The time that play has reached."""
        return self._now or 0.0

    def events(self, paths: Iterable[Path], on_problem: OnProblem) -> Iterator[AlertEvent]:
        for batch in read_batches(paths, on_problem, selection=self.reader.selection):
            self.add(batch)
        yield from self.play()

    def add(self, batch: Batch) -> None:
        self._sorter.extend([_TIME.pack(span.end) + _encode(span) for span in self.reader.read(batch)])

    def play(self, on_progress: OnProgress | None = None) -> Iterator[AlertEvent]:
        """Progress is counted in spans."""
        # The assembler runs ahead of the judge, as each is much faster when it does not take turns run by run.
        for some in _in_groups(self._assemble(on_progress)):
            for now, closed, is_end in some:
                for output in closed:
                    self.runs += isinstance(output, RunFacts) and not output.continued
                yield from self._player.add(closed, now)
                if is_end:
                    yield from self._player.end()

    def _assemble(self, on_progress: OnProgress | None) -> Iterator[_Moment]:
        # Spans arrive at the next whole second, as if from an exporter that sends once a second.
        for now, arrivals in groupby(chain.from_iterable(self._sorted_spans()), lambda span: span.end // 1 + 1):
            yield from self._pass_time(now := self._arrival(now))
            while some := list(islice(arrivals, _SPANS_AT_ONCE)):
                self.assembler.add(some, now)
                self._played += len(some)
                if on_progress:
                    on_progress(len(some))
        yield self._end_recording()

    def _sorted_spans(self) -> Iterator[list[ReducedSpan]]:
        records = self._sorter.drain()
        while some := [_decode(record[_TIME.size :]) for record in islice(records, _SPANS_AT_ONCE)]:
            yield some

    def _arrival(self, dated: float) -> float:
        """Strays from the far future arrive at once, as they would live, and the judge corrects their dates."""
        if self._now is not None and dated - self._now > LONGEST_SILENCE and self._only_strays_left():
            return self._now
        return dated

    def _only_strays_left(self) -> bool:
        return self.spans - self._played <= min(STRAY_SPANS, self._played / 10)

    def _pass_time(self, until: float) -> Iterator[_Moment]:
        now = until if self._now is None else self._now
        gap = until - now
        if gap > LONGEST_SILENCE or (gap > STRAY_GAP and self._only_strays_left()):
            yield self._end_recording()
        elif gap > 1:
            while (due := self.assembler.next_due) is not None and (now := max(due, now + 1)) < until:
                yield self._tick(now)
        yield self._tick(until)

    def _tick(self, now: float) -> _Moment:
        self._now = now
        return now, self.assembler.tick(now), False

    def _end_recording(self) -> _Moment:
        """Close what is still open without letting time pass, as the end of a recording is not silence."""
        return self.end, self.assembler.flush(), True


def _in_groups(moments: Iterable[_Moment]) -> Iterator[list[_Moment]]:
    group, size = [], 0
    for now, closed, is_end in moments:
        group.append((now, closed, is_end))
        size += 1 + len(closed)
        if size >= _OUTPUTS_AT_ONCE:
            yield group
            group, size = [], 0
    yield group
