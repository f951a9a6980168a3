"""The runs in span files, with hindsight: each trace is assembled from all of its steps, however far apart."""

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
"""That name a response and no trace, and so wait in memory for their runs."""

# Big-endian, so that the bytes sort as the numbers do.
_BY_TRACE = struct.Struct(">32sd")
_BY_END = struct.Struct(">d")
_encode = msgspec.msgpack.Encoder().encode
_decode_step = msgspec.msgpack.Decoder(ReducedSpan).decode
_decode_run = msgspec.msgpack.Decoder(RunFacts).decode


def whole_runs(
    batches: Iterable[Batch], reader: SpanReader, rules: RuleSet, assembler: Assembler | None = None
) -> Iterator[RunFacts]:
    """In order of their end. Pass an assembler to read its counters afterwards."""
    assembler = assembler or Assembler(rules)
    steps, runs = Sorter(), Sorter()
    for batch in batches:
        steps.extend([_BY_TRACE.pack(step.trace_id.encode(), step.end) + _encode(step) for step in reader.read(batch)])
    by_response: dict[int | None, list[ReducedSpan]] = defaultdict(list)
    in_order = (_decode_step(record[_BY_TRACE.size :]) for record in steps.drain())
    for number, (trace_id, trace) in enumerate(groupby(in_order, lambda step: step.trace_id)):
        if not trace_id:
            # These sort first: evaluations that name only the response that they judge.
            for step in islice(trace, MAX_LOOSE_EVALUATIONS):
                by_response[step.response].append(step)
            assembler.counters["outcomes_unmatched"] += sum(1 for _ in trace)
            continue
        # A year between traces lets the assembler forget each before the next.
        now = number * 365 * 86400.0
        closed = assembler.tick(now)
        while some := list(islice(trace, 1000)):
            assembler.add(some + _evaluations_of(some, by_response), now)
        closed += assembler.flush()
        runs.extend([_BY_END.pack(run.ended) + _encode(run) for run in closed if isinstance(run, RunFacts)])
    assembler.counters["outcomes_unmatched"] += sum(map(len, by_response.values()))
    for record in runs.drain():
        yield _decode_run(record[_BY_END.size :])


def _evaluations_of(steps: list[ReducedSpan], by_response: dict[int | None, list[ReducedSpan]]) -> list[ReducedSpan]:
    return [
        replace(evaluation, trace_id=step.trace_id, span_id=step.span_id)
        for step in (steps if by_response else ())
        if step.response is not None
        for evaluation in by_response.pop(step.response, ())
    ]
