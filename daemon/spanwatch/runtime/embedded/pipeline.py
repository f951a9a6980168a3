"""The entries of the journal, and the state that they change."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import msgspec
import structlog
from msgspec import Struct
from msgspec.structs import replace

from spanwatch.pipeline.alerts.model import AlertEvent
from spanwatch.pipeline.extract.reduced_span import ReducedSpan
from spanwatch.pipeline.history.blocks import Unwritten
from spanwatch.pipeline.judging.inputs import Act, JudgeInput
from spanwatch.rules.model import RuleSet
from spanwatch.runtime.wiring import new_assembler, new_judge
from spanwatch.settings import CoreSettings

RUNS_PER_SLICE = 20

log = structlog.get_logger()


class Arrival(Struct, tag="steps", array_like=True):
    """The spans of one request."""

    spans: Sequence[ReducedSpan]


class Command(Struct, tag="command", array_like=True):
    message: JudgeInput


class Clock(Struct, tag="clock", array_like=True):
    """The time of the entries that follow."""

    wall: float
    uptime: float
    """Seconds for which spans could arrive. Open runs age by it, so neither downtime nor a clock jump closes them."""


class Tick(Struct, tag="tick", array_like=True):
    """An order to close and judge whatever is due."""


Entry = Arrival | Command | Clock | Tick
encode_entry = msgspec.msgpack.Encoder().encode
decode_record = msgspec.msgpack.Decoder(list[Entry]).decode


def encode_record(entries: Iterable[bytes]) -> bytes:
    return encode_entry([msgspec.Raw(entry) for entry in entries])


class Pipeline:
    """An assembler and a judge that only journal entries change, so that replaying the journal rebuilds them."""

    def __init__(self, rules: RuleSet, settings: CoreSettings, now: float) -> None:
        self.assembler = new_assembler(rules, settings)
        self.judge = new_judge(rules, settings)
        self.unwritten = Unwritten()
        self.unwritten.set_rules(rules, now)
        self._keeps_runs = settings.history_retention > 0
        self.clock = Clock(now, now)
        self.errors = 0
        self.cpu_seconds = 0.0
        """The CPU time spent on entries so far, which is about what replaying them would take."""

    @property
    def busy(self) -> bool:
        return bool(self.assembler.open_traces or self.judge.pending)

    def apply(self, entry: Entry) -> list[AlertEvent]:
        with self._guarded(type(entry).__name__):
            return self._apply(entry)
        return []

    def command(self, message: JudgeInput) -> Command:
        """The entry for a command. One about a firing alert carries it, as a replay may give the alert another id."""
        if isinstance(message, Act):
            firing = (alert for alert in self.judge.firing() if alert.id == message.alert_id and not alert.drill)
            message = replace(message, alert=next(firing, None))
        return Command(message)

    def process_batch(self) -> bool:
        """Do a slice of the next `Tick`, whose result stays the same. Returns whether there may be more."""
        with self._guarded("Tick"):
            self._close_runs()
            return self.judge.process_batch(self.clock.wall, RUNS_PER_SLICE)
        return False

    @contextmanager
    def _guarded(self, kind: str) -> Iterator[None]:
        """Log and skip an entry that raises, since it is in the journal and would stop every later start too."""
        started = time.thread_time()
        try:
            yield
        except Exception:
            self.errors += 1
            log.exception("an input could not be processed and was skipped", kind=kind)
        finally:
            self.cpu_seconds += time.thread_time() - started

    def _apply(self, entry: Entry) -> list[AlertEvent]:
        match entry:
            case Clock():
                self.clock = entry
            case Arrival():
                self.assembler.add(entry.spans, self.clock.uptime)
            case Command():
                self._judge(entry.message)
            case Tick():
                self._close_runs()
                return self.judge.tick(self.clock.wall)
        return []

    def _close_runs(self) -> None:
        for closed in self.assembler.tick(self.clock.uptime):
            self._judge(closed)

    def _judge(self, item: JudgeInput) -> None:
        self.judge.add(item, self.clock.wall)
        if self._keeps_runs:
            self.unwritten.add(item, self.clock.wall)

    def set_rules(self, rules: RuleSet) -> None:
        self.assembler.set_rules(rules)
        self.judge.set_rules(rules)
        self.unwritten.set_rules(rules, self.clock.wall)

    def snapshot(self) -> dict[str, Iterable[bytes]]:
        """Each part in pieces, as joining them would hold a second copy of a large state in memory."""
        return {
            "clock": [encode_entry(self.clock)],
            "assembler": self.assembler.snapshot_pieces(),
            "judge": self.judge.snapshot_pieces(),
            "unwritten": [encode_entry(self.unwritten)],
        }

    def restore(self, part: Callable[[str], bytes | None]) -> None:
        if (clock := part("clock")) is not None:
            self.clock = msgspec.msgpack.decode(clock, type=Clock)
            # The judge comes first, as its part is the largest and is in memory whole for a moment.
            self.judge.restore(part("judge") or b"")
            self.assembler.restore(part("assembler") or b"")
        if self._keeps_runs and (unwritten := part("unwritten")):
            self.unwritten = msgspec.msgpack.decode(unwritten, type=Unwritten)
