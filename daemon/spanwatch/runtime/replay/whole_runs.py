"""The runs in span files, with hindsight: each trace is assembled from all of its spans, however far apart."""

from __future__ import annotations

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby, islice

import msgspec
from msgspec.structs import replace

from spanwatch.pipeline.assembly.assembler import Assembler
from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.pipeline.extract.reduced_span import ReducedSpan
from spanwatch.pipeline.otlp.model import Batch
from spanwatch.rules.model import RuleSet
from spanwatch.runtime.replay.external_sort import Sorter
from spanwatch_detectors.facts import RunFacts

MAX_LOOSE_EVALUATIONS = 200_000
"""The most evaluations that name a response and no trace, and so wait in memory for their runs."""

# Big-endian, so that the bytes sort as the numbers do.
_BY_TRACE = struct.Struct(">32sd")
_BY_END = struct.Struct(">d")
_encode = msgspec.msgpack.Encoder().encode
_decode_span = msgspec.msgpack.Decoder(ReducedSpan).decode
_decode_run = msgspec.msgpack.Decoder(RunFacts).decode


def whole_runs(
    batches: Iterable[Batch], reader: SpanReader, rules: RuleSet, assembler: Assembler | None = None
) -> Iterator[RunFacts]:
    """Yield the runs in order of their end. Pass an assembler to read its counters afterwards."""
    assembler = assembler or Assembler(rules)
    spans, runs = Sorter(), Sorter()
    for batch in batches:
        spans.extend([_BY_TRACE.pack(span.trace_id.encode(), span.end) + _encode(span) for span in reader.read(batch)])
    by_response: dict[int | None, list[ReducedSpan]] = defaultdict(list)
    in_order = (_decode_span(record[_BY_TRACE.size :]) for record in spans.drain())
    for number, (trace_id, trace) in enumerate(groupby(in_order, lambda span: span.trace_id)):
        if not trace_id:
            # These sort first: evaluations that name only the response that they judge.
            for span in islice(trace, MAX_LOOSE_EVALUATIONS):
                by_response[span.response].append(span)
            assembler.counters["outcomes_unmatched"] += sum(1 for _ in trace)
            continue
        # A year between traces lets the assembler forget each before the next.
        now = number * 365 * 86400.0
        closed = assembler.tick(now)
        while some := list(islice(trace, 1000)):
            assembler.add(some + _evaluations_of(some, by_response) if by_response else some, now)
        closed += assembler.flush()
        runs.extend([_BY_END.pack(run.ended) + _encode(run) for run in closed if isinstance(run, RunFacts)])
    assembler.counters["outcomes_unmatched"] += sum(map(len, by_response.values()))
    for record in runs.drain():
        yield _decode_run(record[_BY_END.size :])


def _evaluations_of(spans: list[ReducedSpan], by_response: dict[int | None, list[ReducedSpan]]) -> list[ReducedSpan]:
    return [
        replace(evaluation, trace_id=span.trace_id, span_id=span.span_id)
        for span in spans
        if span.response is not None
        for evaluation in by_response.pop(span.response, ())
    ]
