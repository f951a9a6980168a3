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
_REACHES = (600.0, 6 * 3600.0, math.inf)
"""A busy agent has enough runs in its last minutes, and its whole history need not be read."""

log = structlog.get_logger()


async def keep_warming_up(runtime: Runtime) -> None:
    while True:
        with suppress(Overloaded):
            for judge in runtime.judges():
                await warm_up_agents(judge, runtime.history, time.time())
        await asyncio.sleep(CHECK_SECONDS)


async def warm_up_agents(judge: Judge, history: History, now: float) -> None:
    while (key := judge.next_cold_agent()) is not None:
        events = restated(await _latest_blocks(history, key, now), judge.rules)[-WARM_UP_RUNS:]
        try:
            await paced(judge.warm_up(key, events))
        except Exception:
            log.exception("the rules could not warm up from kept runs", agent=str(key))
            await paced(judge.warm_up(key, []))
        else:
            if events:
                log.info("rules warmed up from kept runs", agent=str(key), runs=len(events))


async def _latest_blocks(history: History, key: AgentKey, now: float) -> deque[Block]:
    """There are none where no runs are kept, and the rules then learn as runs arrive."""
    blocks: deque[Block] = deque()
    with suppress(UserError):
        for reach in _REACHES:
            blocks, runs = deque(), 0
            async for block in blocks_of(history, Wanted(key, since=now - reach)):
                blocks.append(block)
                runs += block.runs
                while runs - blocks[0].runs >= WARM_UP_RUNS:
                    runs -= blocks.popleft().runs
            if runs >= WARM_UP_RUNS:
                break
    return blocks
