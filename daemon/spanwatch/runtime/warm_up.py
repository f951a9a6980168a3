"""After a change of rules, give each judge the kept runs that its agents can warm up from."""

from __future__ import annotations

import asyncio
import math
import time
from collections import deque
from contextlib import suppress

import structlog

from spanwatch.errors import UserError
from spanwatch.interfaces import History, Overloaded, Runtime, blocks_of
from spanwatch.pacing import paced
from spanwatch.pipeline.history.blocks import Block
from spanwatch.pipeline.history.paging import Wanted
from spanwatch.pipeline.history.restating import restated
from spanwatch.pipeline.judging.judge import Judge
from spanwatch.pipeline.judging.warm_up import WARM_UP_RUNS
from spanwatch_detectors.facts import AgentKey

CHECK_SECONDS = 0.5
MAX_BYTES = 4 * 2**20
"""The most of an agent's blocks that are unpacked at once, as its runs may be very long."""
_REACHES = (600.0, 6 * 3600.0, math.inf)
"""A busy agent has enough runs in its last minutes, and its whole history need not be read."""

log = structlog.get_logger()


async def keep_warming_up(runtime: Runtime) -> None:
    while True:
        with suppress(Overloaded):
            await warm_up_judges(runtime, time.time())
        await asyncio.sleep(CHECK_SECONDS)


async def warm_up_judges(runtime: Runtime, now: float) -> None:
    for judge in runtime.judges():
        if await _warm_up_agents(judge, runtime.history, now):
            runtime.snapshot_soon()


async def _warm_up_agents(judge: Judge, history: History, now: float) -> bool:
    """Returns whether any agent was cold. Only `Overloaded` is raised, as no failure here may stop the daemon."""
    was_cold = False
    while (key := judge.next_cold_agent()) is not None:
        was_cold, rules = True, judge.rules
        try:
            blocks = await _latest_blocks(history, key, now)
            events = (await asyncio.to_thread(restated, blocks, rules))[-WARM_UP_RUNS:]
            if judge.rules is rules:
                await paced(judge.warm_up(key, events))
                if events:
                    log.info("rules warmed up from kept runs", agent=str(key), runs=len(events))
        except Overloaded:
            raise
        except Exception:
            log.exception("the rules could not warm up from kept runs", agent=str(key))
            await paced(judge.warm_up(key, []))
    return was_cold


async def _latest_blocks(history: History, key: AgentKey, now: float) -> deque[Block]:
    """There are none where no runs are kept, and the rules then learn as runs arrive."""
    blocks: deque[Block] = deque()
    with suppress(UserError):
        for reach in _REACHES:
            blocks, runs, size, is_full = deque(), 0, 0, False
            async for block in blocks_of(history, Wanted(key, since=now - reach)):
                blocks.append(block)
                runs, size = runs + block.runs, size + len(block.data)
                while runs - blocks[0].runs >= WARM_UP_RUNS or size > MAX_BYTES:
                    oldest = blocks.popleft()
                    runs, size, is_full = runs - oldest.runs, size - len(oldest.data), True
            if is_full:
                break
    return blocks
