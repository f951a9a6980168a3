"""What became of each fault."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from spanwatch.formatting import counted
from spanwatch.tools.drill.fault import Fault
from spanwatch.tools.drill.plan import HEALTHY_RUNS, Plan
from spanwatch.tools.drill.simulated import AGENT

FEW_RUNS = 50

Verdict = Literal["caught", "missed", "noted", "unseen", "not_applicable"]


class Firing(NamedTuple):
    """A rule seen firing during a drill."""

    after_runs: int
    """Faulty runs so far; 0 during the healthy stretch."""
    rule: str
    detector: str
    pages: bool
    summary: str


class Result(Struct, kw_only=True):
    """What became of one fault, as `--format json` prints it."""

    agent: str
    environment: str | None
    service_namespace: str | None
    fault: str
    result: Verdict
    """`noted` and `unseen` are for the fault that changes no behaviour and so is due no page."""
    rule: str | None
    detector: str | None
    after_runs: int | None
    summary: str | None
    rules: list[str]
    """Every rule that paged for the fault."""
    false_pages: list[str]
    """Rules that page without the fault too, and so get no credit."""
    source_runs: int
    resampled: bool


def conclude(plan: Plan, fault: Fault, firings: Sequence[Firing], without_fault: Sequence[Firing]) -> Result:
    noisy = {(firing.rule, firing.pages) for firing in without_fault}
    due = [each for each in firings if (each.rule, each.pages) not in noisy and (each.pages or not fault.pages)]
    first = min(due, key=lambda firing: firing.after_runs, default=None)
    return Result(
        agent=plan.pool.agent.name,
        environment=plan.pool.agent.environment or None,
        service_namespace=plan.pool.agent.namespace or None,
        fault=fault.name,
        result=_verdict(fault, first) if plan.applies(fault) else "not_applicable",
        rule=first.rule if first else None,
        detector=first.detector if first else None,
        after_runs=first.after_runs if first else None,
        summary=first.summary if first else None,
        rules=list(dict.fromkeys(firing.rule for firing in due if firing.pages)),
        false_pages=sorted(rule for rule, pages in noisy if pages),
        source_runs=len(plan.pool.runs),
        resampled=plan.resampled,
    )


def _verdict(fault: Fault, first: Firing | None) -> Verdict:
    if first:
        return "caught" if first.pages else "noted"
    return "missed" if fault.pages else "unseen"


def describe(plan: Plan, results: Sequence[Result]) -> Iterator[str]:
    """The report's lines. They hold agent text as it came, so make them printable."""
    count = len(plan.pool.runs)
    yield f"{plan.pool.agent}: {HEALTHY_RUNS} healthy runs, then {len(plan.control)} with each fault, one a minute."
    if plan.pool.agent == AGENT:
        yield "These are simulated runs. Give files of your own spans to drill your own agent."
    elif plan.resampled:
        caution = " So few vary less than real traffic, which will take longer to judge." if count < FEW_RUNS else ""
        yield f"Resampled from {counted(count, 'recorded run')}.{caution}"
    yield from ("", *_table(results), "")
    if noisy := sorted({rule for result in results for rule in result.false_pages}):
        yield f"Paged without any fault, so given no credit: {', '.join(noisy)}. Are these runs healthy?"
    missed = [result.fault for result in results if result.result == "missed"]
    yield f"Missed: {', '.join(missed)}." if missed else "No fault was missed."


def _table(results: Sequence[Result]) -> Iterator[str]:
    width = max(len("first rule"), *(len(result.rule or "") for result in results))
    yield f"  {'fault':<20}{'result':<16}{'first rule':<{width}}  after runs  also paged"
    for result in results:
        others = ", ".join(rule for rule in result.rules if rule != result.rule)
        cells = f"{result.rule or '-':<{width}}  {result.after_runs or '-':>10}  {others}"
        yield f"  {result.fault:<20}{result.result.replace('_', ' '):<16}{cells}".rstrip()
