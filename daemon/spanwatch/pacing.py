"""Do long work on the event loop without holding up the spans."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterable

SLICE_SECONDS = 0.01


async def paced(steps: Iterable[object]) -> None:
    """Take the steps in short slices, with as long a pause after each."""
    began = time.monotonic()
    for _ in steps:
        if time.monotonic() - began >= SLICE_SECONDS:
            await asyncio.sleep(SLICE_SECONDS)
            began = time.monotonic()
