"""The embedded runtime's main loop."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

import structlog
from prometheus_client import CollectorRegistry, Counter, Gauge

from spanwatch.interfaces import Overloaded
from spanwatch.pipeline.alerts.fleet import FleetIncident
from spanwatch.pipeline.alerts.model import Alert
from spanwatch.pipeline.alerts.mutes import Mute, check_room, log_fields
from spanwatch.pipeline.assembly.assembler import Assembler
from spanwatch.pipeline.extract.reduced_span import ReducedSpan
from spanwatch.pipeline.history.blocks import Block
from spanwatch.pipeline.history.paging import Wanted
from spanwatch.pipeline.judging.inputs import JudgeInput
from spanwatch.pipeline.judging.judge import Judge
from spanwatch.pipeline.judging.views import AgentView
from spanwatch.rules.model import RuleSet
from spanwatch.runtime.embedded.clock import Clocks, Stopwatch
from spanwatch.runtime.embedded.history_file import HistoryFile
from spanwatch.runtime.embedded.journal import Journal
from spanwatch.runtime.embedded.pipeline import Arrival, Clock, Entry, Tick, encode_entry
from spanwatch.runtime.embedded.recovery import corrections, recover
from spanwatch.runtime.embedded.store import Store, WriteFailed
from spanwatch.runtime.history import HistoryKeeper, blocks_in
from spanwatch.settings import CoreSettings
from spanwatch_detectors.facts import AgentKey

BUSY_TICK = 0.2
IDLE_TICK = 5.0
QUIET_COMMIT = 600.0
"""Ticks that changed nothing visible wait this long for a commit to join."""
RETRY_WRITE = 1.0
RETRY_SNAPSHOT = 30.0
STUCK_AFTER = 120.0
MAX_WAITING_BYTES = 32 * 2**20
_NO_ROOM = "the state file has no room for so many spans at once; send smaller batches, or give it more room"

log = structlog.get_logger()


class _Waiting(NamedTuple):
    entry: Entry
    encoded: bytes
    done: asyncio.Future[None]


class EmbeddedRuntime:
    """The one owner of the state. Each turn commits the waiting inputs as a group, applies them, and then ticks."""

    def __init__(
        self,
        store: Store,
        rules: RuleSet,
        settings: CoreSettings,
        registry: CollectorRegistry,
        clocks: Clocks | None = None,
    ) -> None:
        self._clocks = clocks or Clocks()
        self._pipeline, self.outbox, replayed = recover(store, rules, settings, self._clocks.wall())
        self.outbox.muter.windows = rules.maintenance
        self._journal = Journal(store, self._pipeline, self.outbox, registry)
        self.history_file = HistoryFile(store.path.parent, settings, store.size, self._clocks.wall)
        self.history = HistoryKeeper(
            self.history_file,
            lambda: [self._pipeline.unwritten],
            self._unwritten,
            settings,
            registry,
            self._clocks.wall,
        )
        self._stopwatch = Stopwatch(self._pipeline.clock.uptime, self._clocks.monotonic)
        self._waiting: list[_Waiting] = []
        self._waiting_bytes = 0
        self._wake = asyncio.Event()
        self._stopping = False
        self._store = store
        self._write_error: str | None = None
        self._room_needed = 0
        self._wants_snapshot = replayed > 0
        self._ticked_at = self._wrote_at = self._no_snapshot_before = self._clocks.monotonic()
        self._write_failures = Counter(
            "spanwatch_state_write_failures", "Writes to the state file that failed.", registry=registry
        )
        self._skipped = Counter(
            "spanwatch_skipped_inputs", "Inputs on which the pipeline failed; the log has the cause.", registry=registry
        )
        writable = Gauge("spanwatch_state_writable", "0 while the state file cannot be written.", registry=registry)
        writable.set_function(lambda: self._write_error is None)
        waiting = Gauge("spanwatch_state_waiting_bytes", "Input that waits to be committed.", registry=registry)
        waiting.set_function(lambda: self._waiting_bytes)
        log.info(
            "state loaded",
            file=str(store.path),
            agents=len(self._pipeline.judge.keys()),
            open_traces=self._pipeline.assembler.open_traces,
            replayed_records=replayed,
        )

    async def submit(self, spans: Sequence[ReducedSpan]) -> None:
        if spans:
            await self._enqueue(Arrival(spans))

    async def send_command(self, message: JudgeInput) -> None:
        await self._enqueue(self._pipeline.command(message))

    async def _enqueue(self, entry: Entry) -> None:
        if reason := self.unready():
            raise Overloaded(reason)
        if self._waiting_bytes >= MAX_WAITING_BYTES:
            raise Overloaded("spans arrive faster than the disk takes them")
        waiting = _Waiting(entry, encode_entry(entry), asyncio.get_running_loop().create_future())
        self._waiting.append(waiting)
        self._waiting_bytes += len(waiting.encoded)
        self._wake.set()
        await waiting.done

    async def run(self) -> None:
        """Work until `stop`. The caller must first attach `outbox` to a dispatcher."""
        now = self._clocks.wall()
        self.outbox.add(corrections(self._pipeline.judge, self.outbox, now), now)
        while not self._stopping or self._waiting:
            await self.turn()
            with suppress(TimeoutError):
                async with asyncio.timeout(max(0.0, BUSY_TICK - self._since(self._ticked_at)) or BUSY_TICK):
                    await self._wake.wait()
            self._wake.clear()

    async def turn(self) -> None:
        """Do whatever is due now."""
        # While spans are refused no time passes, or runs would close and agents seem silent for lack of them.
        self._stopwatch.advance(running=self._write_error is None)
        if self._waiting:
            await self._take_waiting()
        if self._write_error:
            if self._since(self._wrote_at) >= RETRY_WRITE:
                await self._retry_writing()
        elif self._since(self._ticked_at) >= (BUSY_TICK if self._pipeline.busy else IDLE_TICK):
            await self._tick()
        elif self._journal.outbox_changed and self._since(self._wrote_at) >= BUSY_TICK:
            await self._commit()
        if (self._wants_snapshot or self._journal.snapshot_due) and self._since(self._no_snapshot_before) >= 0:
            await self.checkpoint()

    async def _take_waiting(self) -> None:
        group, self._waiting = self._waiting, []
        clock = self._now()
        stored = await self._commit([encode_entry(clock), *(waiting.encoded for waiting in group)])
        self._waiting_bytes -= sum(len(waiting.encoded) for waiting in group)
        if stored:
            for entry in (clock, *(waiting.entry for waiting in group)):
                self._pipeline.apply(entry)
        for waiting in group:
            if waiting.done.cancelled():
                continue
            if stored:
                waiting.done.set_result(None)
            else:
                waiting.done.set_exception(Overloaded(self._write_error or _NO_ROOM))

    async def _tick(self) -> None:
        """A tick is applied before it is stored. Losing one is harmless unless a counter or a receiver showed it."""
        pipeline, clock = self._pipeline, self._now()
        self._ticked_at = self._clocks.monotonic()
        before = (pipeline.assembler.open_traces, pipeline.judge.pending)
        pipeline.apply(clock)
        # Probes and deliveries get through a long backlog. New spans wait, so that it cannot grow.
        while pipeline.process_batch():  # noqa: ASYNC110
            await asyncio.sleep(0)
        self.outbox.add(pipeline.apply(Tick()), clock.wall)
        self._journal.add_applied(clock, Tick())
        self._skipped.inc(pipeline.errors)
        pipeline.errors = 0
        moved = before != (pipeline.assembler.open_traces, pipeline.judge.pending)
        if moved or self._journal.outbox_changed or self._since(self._wrote_at) >= QUIET_COMMIT:
            await self._commit()

    async def _commit(self, entries: Sequence[bytes] = ()) -> bool:
        failure = await self._try_commit(entries)
        if failure and not self._journal.is_empty and self._since(self._no_snapshot_before) >= 0:
            # It may be the journal that fills the file, and then nothing need be refused.
            await self.checkpoint()
            failure = await self._try_commit(entries)
        if failure and self._write_error is None:
            await self._refuse_spans(failure)
        return failure is None

    async def _try_commit(self, entries: Sequence[bytes]) -> WriteFailed | None:
        self._wrote_at = self._clocks.monotonic()
        try:
            await self._journal.commit(entries)
        except WriteFailed as error:
            self._write_failures.inc()
            return error
        return None

    async def _refuse_spans(self, failure: WriteFailed) -> None:
        """One outsized request must not shut out the others, so it is refused alone while there is ample room."""
        refused, ample = self._store.last_record_bytes, self._store.ample_room
        self._room_needed = min(refused, ample)
        if refused > ample and await asyncio.to_thread(self._store.has_room, ample):
            log.warning(_NO_ROOM, bytes=refused)
            return
        log.error("refusing spans until the state file can be written", cause=str(failure))
        self._write_error = "the state file cannot be written; is the disk full, or SPANWATCH_MAX_STATE_SIZE reached?"
        self._wants_snapshot |= not self._journal.is_empty

    async def _retry_writing(self) -> None:
        """A tiny write fits where no request does, so spans are taken again only when the refused ones would fit."""
        self._wrote_at = self._clocks.monotonic()
        has_room = await asyncio.to_thread(self._store.has_room, self._room_needed)
        # Deliveries go on meanwhile, and are stored if they can be.
        if (has_room or self._journal.outbox_changed) and await self._commit() and has_room:
            self._write_error = None
            log.info("the state file can be written again; taking spans")

    async def checkpoint(self) -> None:
        """Replace the journal with a snapshot. Should that fail, the journal still holds everything."""
        self._wants_snapshot = False
        try:
            await self._journal.checkpoint()
        except WriteFailed as error:
            self._write_failures.inc()
            self._wants_snapshot = True
            self._no_snapshot_before = self._clocks.monotonic() + RETRY_SNAPSHOT
            log.warning("no snapshot could be written", cause=str(error))

    async def _unwritten(self, wanted: Wanted) -> list[Block]:
        return blocks_in(self._pipeline.unwritten, wanted, self._clocks.wall())

    def _now(self) -> Clock:
        return Clock(self._clocks.wall(), self._stopwatch.uptime)

    def _since(self, moment: float) -> float:
        return self._clocks.monotonic() - moment

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()

    def set_rules(self, rules: RuleSet) -> None:
        self._pipeline.set_rules(rules)
        self.outbox.muter.windows = rules.maintenance
        # Otherwise a crash would replay, under these rules, what was judged under the old ones.
        self.snapshot_soon()

    def snapshot_soon(self) -> None:
        self._wants_snapshot = True
        self._wake.set()

    def unready(self) -> str | None:
        return "shutting down" if self._stopping else self._write_error

    def stuck(self) -> str | None:
        waited = self._stopwatch.since_advance
        return f"nothing was processed for {waited:.0f} s; does the disk hang?" if waited > STUCK_AFTER else None

    def assemblers(self) -> Sequence[Assembler]:
        return [self._pipeline.assembler]

    def just_ended(self) -> list[Alert]:
        return self.outbox.just_ended()

    def judges(self) -> Sequence[Judge]:
        return [self._pipeline.judge]

    async def agents(self) -> list[AgentView]:
        return [self.outbox.muter.marked_view(view, self._clocks.wall()) for view in self._pipeline.judge.agents()]

    async def agent(self, key: AgentKey, task_types: Collection[str] | None = None) -> AgentView | None:
        view = self._pipeline.judge.agent(key, task_types)
        return view and self.outbox.muter.marked_view(view, self._clocks.wall())

    async def alerts(self) -> list[Alert]:
        return [self.outbox.muter.marked(alert, self._clocks.wall()) for alert in self._pipeline.judge.alerts()]

    async def fleet_incidents(self) -> list[FleetIncident]:
        return self.outbox.grouping.incidents()

    def is_muted(self, alert: Alert) -> bool:
        return self.outbox.muter.is_muted(alert, self._clocks.wall())

    async def mutes(self) -> list[Mute]:
        return self.outbox.muter.active(self._clocks.wall())

    async def add_mute(self, mute: Mute) -> None:
        check_room(await self.mutes())
        try:
            await self._put_mute(mute)
        except Overloaded:
            self.outbox.muter.mutes.pop(mute.id, None)
            raise
        log.info("mute added", **log_fields(mute))

    async def remove_mute(self, mute_id: str, by: str = "") -> bool:
        found = [mute.removed(by, self._clocks.wall()) for mute in await self.mutes() if mute.id == mute_id]
        for mute in found:
            await self._put_mute(mute)
            log.info("mute removed", **log_fields(mute))
        return bool(found)

    async def _put_mute(self, mute: Mute) -> None:
        if reason := self.unready():
            raise Overloaded(reason)
        self.outbox.put_mute(mute, self._clocks.wall())
        # Any commit stores a changed outbox, so an empty request serves to wait for one.
        await self._enqueue(Arrival(()))

    async def export_agent(self, key: AgentKey) -> bytes | None:
        return self._pipeline.judge.export_agent(key)
