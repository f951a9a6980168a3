"""How kept runs are asked for, and what is said of how far back they reach."""

from __future__ import annotations

import math

from msgspec import Struct

from spanwatch.formatting import ALERT_TIME, moment
from spanwatch.pipeline.history.blocks import Block
from spanwatch_detectors.facts import AgentKey

PAGE_BYTES = 2**20
TURNED_OFF = "this daemon keeps no runs, as SPANWATCH_HISTORY_RETENTION is 0"


class Wanted(Struct, frozen=True):
    """The blocks of one agent or of all, that hold anything from a stretch of event time."""

    agent: AgentKey | None = None
    since: float = -math.inf
    until: float = math.inf

    def covers(self, block: Block) -> bool:
        return self.agent in (None, block.agent) and block.last >= self.since and block.first <= self.until


class Page(Struct):
    """Some of the wanted blocks. They come in no order, and after a crash some runs come twice."""

    blocks: list[Block]
    cursor: list[int] | None = None
    """Where the next page starts. None after the last."""


class Extent(Struct, kw_only=True):
    """How far back the history reaches. Its times are when runs were kept, whatever their spans' dates."""

    retention: float
    max_bytes: int
    oldest: float | None = None
    cut_at: float | None = None
    """Set while runs from before this time are missing for lack of room, although they are within the retention."""
    unavailable: str | None = None
    """Why no runs are kept, if so."""

    @property
    def warning(self) -> str | None:
        if self.cut_at is None:
            return None
        cause = "SPANWATCH_MAX_HISTORY_SIZE was reached, or the disk was short of room"
        return f"the kept runs reach back only to {moment(self.cut_at, ALERT_TIME)}: {cause}"
