"""Write a daemon's runs to its history in the background, and read them back. Each runtime brings its own store."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

import structlog
from prometheus_client import CollectorRegistry, Counter, Gauge

from spanwatch.errors import UserError
from spanwatch.interfaces import Overloaded
from spanwatch.pipeline.history.blocks import Block, Unwritten
from spanwatch.pipeline.history.paging import TURNED_OFF, Extent, Page, Wanted
from spanwatch.settings import CoreSettings

WRITE_SECONDS = 1.0
MEASURE_SECONDS = 300.0

log = structlog.get_logger()


class BlockStore(Protocol):
    """Where blocks are kept. A `UserError` says why it cannot be used, and `Overloaded` that it may be soon."""

    async def write(self, blocks: Sequence[Block]) -> None:
        """Also deletes what is too old or too much. It is called regularly, with or without blocks."""

    async def read(self, wanted: Wanted, cursor: list[int] | None) -> Page: ...

    async def first_blocks(self) -> list[Block]:
        """The oldest block of each part that is cut short by itself."""


class HistoryKeeper:
    """The `History` of a runtime.

    `own` gives this process's unwritten runs, and `unwritten` the blocks that any process has yet to write.
    """

    def __init__(
        self,
        store: BlockStore,
        own: Callable[[], Sequence[Unwritten]],
        unwritten: Callable[[Wanted], Awaitable[list[Block]]],
        settings: CoreSettings,
        registry: CollectorRegistry,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._store, self._own, self._unwritten, self._clock = store, own, unwritten, clock
        self._retention, self._max_bytes = settings.history_retention, int(settings.max_history_size)
        self._measured_at = -math.inf
        self._trouble: str | None = None
        self._was_cut = False
        self._dropped = Counter(
            "spanwatch_history_dropped_runs", "Runs that could not be written to the history.", registry=registry
        )
        self._reach = Gauge(
            "spanwatch_history_reach_seconds", "How far back the kept runs of every agent reach.", registry=registry
        )

    async def run(self) -> None:
        while self._retention:
            await self.write()
            await asyncio.sleep(WRITE_SECONDS)
        await asyncio.Future()

    async def write(self) -> None:
        """Write what is due. No failure here may stop the daemon, or hold up its spans."""
        try:
            await self._write(self._own())
            if abs(self._clock() - self._measured_at) >= MEASURE_SECONDS:
                await self._measure()
        except Overloaded:
            pass
        except Exception as error:
            if self._trouble != repr(error):
                log.exception("the history failed, and will be tried again")
            self._trouble = repr(error)

    async def _write(self, sources: Sequence[Unwritten]) -> None:
        for unwritten in sources:
            unwritten.seal_if_due(self._clock())
            self._dropped.inc(unwritten.dropped)
            unwritten.dropped = 0
        blocks = [block for unwritten in sources for block in unwritten.blocks]
        try:
            await self._store.write(blocks)
            self._trouble = None if blocks else self._trouble
        except UserError as error:
            self._dropped.inc(sum(block.runs for block in blocks))
            if self._trouble != str(error):
                log.warning("runs are not kept", cause=str(error))
            self._trouble = str(error)
        for unwritten in sources:
            unwritten.remove(blocks)

    async def extent(self) -> Extent:
        extent = Extent(retention=self._retention, max_bytes=self._max_bytes)
        try:
            firsts = await self._usable().first_blocks()
        except UserError as error:
            extent.unavailable = str(error)
            return extent
        horizon = self._clock() - self._retention
        extent.oldest = min((max(block.kept_at, horizon) for block in firsts), default=None)
        extent.cut_at = max((block.kept_at for block in firsts if block.follows > horizon), default=None)
        return extent

    async def page(self, wanted: Wanted, cursor: list[int] | None) -> Page:
        store = self._usable()
        # These are taken first, so that a block which is written meanwhile comes twice rather than never.
        latest = await self._unwritten(wanted) if cursor is None else []
        page, horizon = await store.read(wanted, cursor), self._clock() - self._retention
        return Page([block for block in page.blocks if block.kept_at >= horizon] + latest, page.cursor)

    def _usable(self) -> BlockStore:
        if not self._retention:
            raise UserError(TURNED_OFF)
        return self._store

    async def _measure(self) -> None:
        self._measured_at = now = self._clock()
        extent = await self.extent()
        self._reach.set(now - (extent.cut_at or extent.oldest or now))
        if extent.warning and not self._was_cut:
            log.warning(extent.warning)
        self._was_cut = extent.cut_at is not None


def blocks_in(unwritten: Unwritten, wanted: Wanted, now: float) -> list[Block]:
    unwritten.seal(now)
    return list(filter(wanted.covers, unwritten.blocks))
