"""Silent failures that operators report, each as a change to a healthy run."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import replace
from random import Random

from benchmarks.detection.streams import Run

Fault = Callable[[Run, Random], Run]


def in_share(share: float, fault: Fault) -> Fault:
    return lambda run, rng: fault(run, rng) if rng.random() < share else run


def crash(run: Run, rng: Random) -> Run:
    return replace(run, crashed=True)


def denied(run: Run, rng: Random) -> Run:
    last = (replace(call, result="403 Forbidden", error=True) for call in run.calls[-1:])
    return replace(run, calls=(*run.calls[:-1], *last))


def longer_prompt(run: Run) -> Run:
    return replace(run, input_tokens=run.input_tokens * 2, cached_tokens=run.cached_tokens * 2)


def cache_miss(run: Run, rng: Random) -> Run:
    """The same tokens, at several times the price."""
    return replace(run, cached_tokens=0)


def cut_off(run: Run, rng: Random) -> Run:
    return replace(run, answer=run.answer[: len(run.answer) * 9 // 10], finish_reason="length")


def filtered(run: Run, rng: Random) -> Run:
    return replace(run, finish_reason="content_filter")


def slow_model(run: Run, rng: Random) -> Run:
    return replace(run, model_seconds=run.model_seconds * 3)


def fallback(run: Run, rng: Random) -> Run:
    return replace(run, model="fallback-model-0607")


def result_of(tool: str, change: Callable[[str], str]) -> Fault:
    def fault(run: Run, rng: Random) -> Run:
        calls = (replace(c, result=change(c.result)) if c.tool == tool and not c.error else c for c in run.calls)
        return replace(run, calls=tuple(calls))

    return fault


def nothing(result: str) -> str:
    return "[]"


def other_fields(result: str) -> str:
    """An upstream release renames a field and drops its neighbour."""
    record = json.loads(result)
    return json.dumps({"record_id": record["id"]} if "id" in record else record)
