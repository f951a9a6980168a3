"""The faults of a drill. Each turns the facts of a healthy run into those of a faulty one.

The first eight follow Kayode Ojo's experiment on a support agent (The New Stack, 2026), at about its sizes. A fault
changes only what the run's spans carried: where they hold no answer or no timings, it leaves no trace there.
"""

from __future__ import annotations

from collections.abc import Sequence
from zlib import crc32

from msgspec.structs import replace

from spanwatch.tools.drill.fault import Fault, Injector, with_calls, with_models
from spanwatch.tools.drill.silent_faults import SILENT_FAULTS
from spanwatch_detectors.facts import Effect, ErrorKind, RunFacts, ToolCall

_STALE = (
    "The change was accepted, but the record still shows the old value when I read it again.",
    "I sent the update, but I could not confirm that it took effect.",
)
_ADD_A_POLICY = (
    "A fifth fewer calls is hard to see where runs differ much in length. A `read_back` or `required_tools` policy "
    "pages on the first skipped check, and a finer task type (task.type) can help where one mixes short and long "
    "tasks. To gate on the other faults meanwhile, name them with --fault."
)


def _failing(call: ToolCall, kind: ErrorKind, text: str) -> ToolCall:
    if call.result is not None:
        call = replace(call, result=crc32(text.encode()), result_length=len(text))
    return replace(call, error=kind, hidden=False, empty=None, result_fields=None, error_excerpt=text)


def _main_call(calls: Sequence[ToolCall]) -> int:
    return next((index for index, call in enumerate(calls) if call.effect is Effect.WRITE), len(calls) - 1)


def _wrong_call(call: ToolCall, name: str) -> ToolCall:
    return replace(call, tool=name, scope=name, effect=Effect.READ, error=None, error_excerpt=None, values=None)


def _permission_revoked(run: RunFacts, injector: Injector) -> RunFacts:
    if not run.calls or injector.rng.random() > 15 / 19:
        return run
    index = _main_call(run.calls)
    denied = _failing(run.calls[index], ErrorKind.PERMISSION, "403 Forbidden: permission denied")
    return injector.giving_up(with_calls(run, [*run.calls[:index], denied]))


def _docs_truncated(run: RunFacts, injector: Injector) -> RunFacts:
    if not run.calls or injector.rng.random() > 0.6:
        return run
    index = _main_call(run.calls)
    name = f"{run.calls[index].tool}_v2"
    guess = _failing(replace(run.calls[index], tool=name, scope=name), ErrorKind.OTHER, "404 no such command")
    guesses = [guess] * max(1, round(len(run.calls) / 3))
    run = with_calls(run, [*run.calls[:index], *guesses, *run.calls[index:]])
    return injector.giving_up(run) if injector.rng.random() < 0.5 else run


def _weaker_model(run: RunFacts, injector: Injector) -> RunFacts:
    calls = list(run.calls)
    if calls and injector.rng.random() < 0.5:
        index = injector.rng.randrange(len(calls))
        calls[index] = _wrong_call(calls[index], "search_everything")
    return with_models(
        with_calls(run, calls),
        lambda use: {"requested": use.requested and "drill-small", "resolved": use.resolved and "drill-small-1"},
    )


def _speed_prompt(run: RunFacts, injector: Injector) -> RunFacts:
    checks = [index for index, call in enumerate(run.calls) if call.effect is not Effect.WRITE]
    checks = checks or list(range(len(run.calls)))
    skipped = {index for index in checks if injector.rng.random() < 0.21 * len(run.calls) / len(checks)}
    run = with_calls(run, [call for index, call in enumerate(run.calls) if index not in skipped])
    return replace(run, prompt=None if run.prompt is None else run.prompt ^ 1)


def _transient_errors(run: RunFacts, injector: Injector) -> RunFacts:
    calls = []
    for call in run.calls:
        while injector.rng.random() < 0.25:
            calls.append(_failing(call, ErrorKind.TRANSIENT, "503 Service Unavailable"))
            call = replace(call, retry=True, concurrent=False)
        calls.append(call)
    return with_calls(run, calls)


def _stale_reads(run: RunFacts, injector: Injector) -> RunFacts:
    if not run.calls:
        return run
    first: dict[tuple[str, int | None], ToolCall] = {}
    calls = []
    for call in run.calls:
        if call.effect is Effect.READ and call.error is None:
            earlier = first.setdefault((call.tool, call.arguments), call)
            call = replace(call, result=earlier.result, result_length=earlier.result_length)
        calls.append(call)
    return injector.admitting(with_calls(run, calls), _STALE)


def _slow_tools(run: RunFacts, injector: Injector) -> RunFacts:
    calls = tuple(call if call.seconds is None else replace(call, seconds=call.seconds + 1.5) for call in run.calls)
    return replace(run, calls=calls, started=run.started - 1.5 * len(calls))


def _deprecated_tool(run: RunFacts, injector: Injector) -> RunFacts:
    return replace(run, toolset=None if run.toolset is None else run.toolset ^ 1)


def _alias_change(run: RunFacts, injector: Injector) -> RunFacts:
    return with_models(run, lambda use: {"resolved": use.resolved and f"{use.resolved}-next"})


FAULTS = (
    Fault("permission-revoked", _permission_revoked, ("permission_denied", "summary_uncertainty"), token_factor=1.22),
    Fault("docs-truncated", _docs_truncated, ("tool_errors", "scope_drift", "token_usage"), token_factor=1.73),
    Fault(
        "weaker-model",
        _weaker_model,
        ("model_change", "scope_drift", "token_usage"),
        token_factor=1.36,
        needs_tools=False,
    ),
    Fault("speed-prompt", _speed_prompt, ("tool_calls",), token_factor=0.83, advice=_ADD_A_POLICY),
    Fault("transient-errors", _transient_errors, ("retry_storm", "tool_errors"), token_factor=1.26),
    Fault("stale-reads", _stale_reads, ("stale_read", "summary_uncertainty"), token_factor=1.22),
    Fault("slow-tools", _slow_tools, ("tool_latency", "run_duration"), token_factor=0.97),
    Fault("deprecated-tool", _deprecated_tool, ("config_change",), pages=False),
    Fault("alias-change", _alias_change, ("model_change",), needs_tools=False, advice=None),
    *SILENT_FAULTS,
)
