"""The faults of a drill that leave an agent's tool calls as they were. Each is for one detector."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from spanwatch.tools.drill.fault import Fault, Injector, with_model_time, with_models
from spanwatch_detectors.facts import Finish, Flaw, RunFacts

Inject = Callable[[RunFacts, Injector], RunFacts]

_FALLBACK = "drill-fallback-0001"
_CALL_AS_TEXT = '<tool_call>{"name": "get_record", "arguments": {}}</tool_call>'


def on_fallback(run: RunFacts) -> RunFacts:
    return with_models(run, lambda use: {"resolved": _FALLBACK} if use.disclosed else {})


def _in_share(share: float, change: Callable[[RunFacts], RunFacts]) -> Inject:
    return lambda run, injector: change(run) if injector.rng.random() < share else run


def _crashed(run: RunFacts) -> RunFacts:
    return replace(run, failed=True, error_excerpt="RuntimeError: this is a drill")


def _finishing(finish: Finish, run: RunFacts) -> RunFacts:
    last = tuple(replace(call, finish=call.finish and finish) for call in run.model_calls[-1:])
    return replace(run, model_calls=run.model_calls[:-1] + last)


def _call_as_text(run: RunFacts) -> RunFacts:
    return replace(run, answer=run.answer and replace(run.answer, flaw=Flaw.TOOL_CALL_AS_TEXT, excerpt=_CALL_AS_TEXT))


def _cold_cache(run: RunFacts) -> RunFacts:
    return with_models(run, lambda use: {"cached_tokens": use.cached_tokens and 0})


def _empty_results(run: RunFacts) -> RunFacts:
    calls = (replace(call, empty=True, result_fields=None) if call.empty is False else call for call in run.calls[:1])
    return replace(run, calls=(*calls, *run.calls[1:]))


def _renamed_fields(run: RunFacts) -> RunFacts:
    calls = (replace(call, result_fields=call.result_fields and "renamed") for call in run.calls)
    return replace(run, calls=tuple(calls))


def _fault(name: str, detector: str, inject: Inject, needs_tools: bool = False) -> Fault:
    return Fault(name, inject, (detector,), needs_tools=needs_tools, optional=True)


def unchanged(run: RunFacts, injector: Injector) -> RunFacts:
    return run


SILENT_FAULTS = (
    _fault("crashes", "failed_runs", _in_share(0.3, _crashed)),
    Fault("cost-rise", unchanged, ("cost",), token_factor=3, needs_tools=False, optional=True),
    _fault("cold-cache", "cache_misses", _in_share(1, _cold_cache)),
    _fault("cut-off-answers", "cut_off_output", _in_share(0.25, partial(_finishing, Finish.LENGTH))),
    _fault("blocked-answers", "refusals", _in_share(0.25, partial(_finishing, Finish.GUARDRAIL))),
    _fault("tool-call-as-text", "malformed_output", _in_share(0.25, _call_as_text)),
    _fault("slow-model", "model_latency", _in_share(1, partial(with_model_time, factor=3))),
    _fault("fallback-model", "model_fallback", _in_share(0.8, on_fallback)),
    _fault("empty-results", "empty_results", _in_share(1, _empty_results), needs_tools=True),
    _fault("renamed-fields", "result_shape", _in_share(1, _renamed_fields), needs_tools=True),
    Fault("traffic-surge", unchanged, ("traffic",), needs_tools=False, pages=False, optional=True, pace=10),
)
