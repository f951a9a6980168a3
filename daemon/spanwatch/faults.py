"""Make a real tool misbehave in staging, to see that monitoring notices.

    @faulty(error_rate=0.25)
    def get_order(order_id: str) -> dict: ...

This module is public, and imports only the standard library.
"""

from __future__ import annotations

import asyncio
import copy
import functools
import inspect
import math
import random
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar, cast

__all__ = ["TransientFault", "faulty"]

MAX_STALE_RESULTS = 1024
"""The most results kept for each tool. The least recently refreshed goes first."""

Tool = TypeVar("Tool", bound=Callable[..., Any])
_NOTHING = object()


class TransientFault(ConnectionError):
    """An injected failure, worded like a real one so that the agent and its monitoring treat it as such."""

    def __init__(self, message: str = "503 Service Unavailable") -> None:
        super().__init__(message)


def faulty(
    *,
    error_rate: float = 0.0,
    slow_rate: float = 0.0,
    stale_rate: float = 0.0,
    delay: float = 1.5,
    error: Callable[[], BaseException] = TransientFault,
    key: Callable[..., object] | None = None,
    seed: int | None = None,
) -> Callable[[Tool], Tool]:
    """Decorate a function or coroutine function. Each rate is the chance per call, from 0 to 1.

    A failing call raises `error()` without running the tool. A slow call waits `delay` seconds first. A stale call
    returns the last real result for the same arguments, if there is one; `key` takes the tool's arguments and says
    which calls are the same, for tools that are also handed a context.
    """
    for name, rate in (("error_rate", error_rate), ("slow_rate", slow_rate), ("stale_rate", stale_rate)):
        if not 0 <= rate <= 1:
            raise ValueError(f"{name} is a chance from 0 to 1, not {rate!r}")
    if not 0 <= delay < math.inf:
        raise ValueError(f"delay is a number of seconds, not {delay!r}")

    def decorate(tool: Tool) -> Tool:
        if inspect.isgeneratorfunction(tool) or inspect.isasyncgenfunction(tool):
            raise TypeError("faulty cannot wrap a generator")
        if not (error_rate or slow_rate or stale_rate):
            return tool
        rng, results = random.Random(seed), _Results(tool, key)

        def misbehave(args: Any, kwargs: Any) -> tuple[str | None, Any]:
            if rng.random() < error_rate:
                raise error()
            call = results.identify(args, kwargs) if stale_rate else None
            return call, results.last(call) if rng.random() < stale_rate else _NOTHING

        @functools.wraps(tool)
        def blocking(*args: Any, **kwargs: Any) -> Any:
            if rng.random() < slow_rate:
                time.sleep(delay)
            call, stale = misbehave(args, kwargs)
            return results.keep(call, tool(*args, **kwargs)) if stale is _NOTHING else stale

        @functools.wraps(tool)
        async def awaiting(*args: Any, **kwargs: Any) -> Any:
            if rng.random() < slow_rate:
                await asyncio.sleep(delay)
            call, stale = misbehave(args, kwargs)
            return results.keep(call, await tool(*args, **kwargs)) if stale is _NOTHING else stale

        return cast(Tool, awaiting if inspect.iscoroutinefunction(tool) else blocking)

    return decorate


class _Results:
    """Copies of a tool's latest results. A record that the next write changes in place would not be stale."""

    def __init__(self, tool: Callable[..., Any], key: Callable[..., object] | None) -> None:
        self._signature, self._key = inspect.signature(tool), key
        self._results: dict[str | None, Any] = {}
        self._lock = threading.Lock()

    def identify(self, args: Any, kwargs: Any) -> str:
        if self._key:
            return repr(self._key(*args, **kwargs))
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return repr(bound.arguments)

    def last(self, call: str | None) -> Any:
        result = self._results.get(call, _NOTHING)
        return result if result is _NOTHING else _copied(result)

    def keep(self, call: str | None, result: Any) -> Any:
        if call is not None:
            with self._lock:
                self._results.pop(call, None)
                self._results[call] = _copied(result)
                if len(self._results) > MAX_STALE_RESULTS:
                    del self._results[next(iter(self._results))]
        return result


def _copied(result: Any) -> Any:
    try:
        return copy.deepcopy(result)
    except (TypeError, copy.Error):
        return result
