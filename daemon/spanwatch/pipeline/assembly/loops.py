"""Notice a run that keeps repeating one call while it is still open."""

from __future__ import annotations

from spanwatch.pipeline.assembly.grouping import is_server_half
from spanwatch.pipeline.assembly.measure import agent_of, labels_of
from spanwatch.pipeline.assembly.trace import OpenTrace
from spanwatch.pipeline.extract.reduced_span import TOOL, ReducedSpan
from spanwatch_detectors.facts import Effect, OpenRun

STRIDE = 5
_MAX_DEPTH = 64


def count_call(trace: OpenTrace, span: ReducedSpan, limits: frozenset[int]) -> str | None:
    """Count a tool span that the trace now holds. Returns its key if the repeats are worth announcing."""
    trace.tool_calls += 1
    if trace.tool_calls < STRIDE:
        return None
    if trace.repeats is None:
        trace.repeats = {}
        for earlier in trace.spans.values():
            if earlier.call and earlier is not span and (key := _key(earlier)):
                trace.repeats.setdefault(key, []).append(earlier.span_id)
    if not (key := _key(span)):
        return None
    span_ids = trace.repeats.setdefault(key, [])
    span_ids.append(span.span_id)
    return key if len(span_ids) % STRIDE == 0 or len(span_ids) in limits else None


def announce(trace: OpenTrace, key: str) -> OpenRun | None:
    """None if the run has ended meanwhile, or if the repeats belong to separate runs that have."""
    span_ids = (trace.repeats or {}).get(key, ())
    spans = [span for span_id in span_ids if not _has_ended(span := trace.spans[span_id], trace)]
    progress_at = _last_new_write(trace)
    spans = [span for span in spans if span.start >= progress_at]
    if len(spans) < STRIDE:
        return None
    last = max(spans, key=lambda span: span.end)
    assert last.call is not None
    if trace.reported is None:
        trace.reported = {}
    # A call that two libraries record is announced for only one of them.
    call_key = key.partition(" ")[2]
    if len(spans) <= trace.reported.get(call_key, 0):
        return None
    trace.reported[call_key] = len(spans)
    labels = labels_of(spans[:1])
    return OpenRun(
        agent=agent_of(last.agent, labels),
        trace_id=trace.trace_id,
        started=min(span.start for span in trace.spans.values()),
        at=last.end,
        tool=last.call.tool,
        repeats=len(spans),
        tool_calls=sum(span.role is TOOL and span.library == last.library for span in trace.spans.values()),
        drill=labels.get("drill"),
    )


def _last_new_write(trace: OpenTrace) -> float:
    """Running the same check after each new edit is progress, so repeats count from here."""
    firsts: dict[tuple[str, int], float] = {}
    for span in trace.spans.values():
        call = span.call
        if call and call.effect is Effect.WRITE and call.error is None and call.arguments is not None:
            key = call.tool, call.arguments
            firsts[key] = min(span.start, firsts.get(key, span.start))
    return max(firsts.values(), default=0.0)


def _key(span: ReducedSpan) -> str | None:
    call = span.call
    if span.role is not TOOL or call is None or call.arguments is None or span.paused:
        return None
    if (call.result is None and call.error is None) or (span.parent_id and is_server_half(span)):
        return None
    return f"{span.library} {call.arguments} {call.result} {call.tool}"


def _has_ended(span: ReducedSpan, trace: OpenTrace) -> bool:
    for _ in range(_MAX_DEPTH):
        if (parent := trace.spans.get(span.parent_id)) is None:
            return False
        if parent.span_id in trace.due and parent.role is not TOOL:
            return True
        span = parent
    return False
