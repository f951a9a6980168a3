"""A reliability report for people."""

from __future__ import annotations

from collections.abc import Iterator

from spanwatch.formatting import counted
from spanwatch.tools.reliability.comparison import Comparison, Row
from spanwatch.tools.reliability.intervals import Estimate
from spanwatch.tools.reliability.report import Report
from spanwatch_detectors.facts import AgentKey

_SHOWN = 10
# How to write a measure's levels, and its changes.
_FORMATS = {
    "success": (".1%", "+.1%"),
    "tokens": (",.0f", "+.1%"),
    "tool_calls": (".2f", "+.1%"),
    "scope_drift": (".3f", "+.3f"),
}


def describe(report: Report) -> Iterator[str]:
    """Yield the report's lines. They hold agent text as it came, so the caller must make them printable."""
    agent = AgentKey(report.agent, report.environment or "", report.service_namespace or "")
    yield f"{agent}: {counted(report.runs, 'run')} of {counted(report.tasks, 'task')} (95% intervals in brackets)"
    if report.runs_without_task:
        yield f"  {report.runs_without_task} more runs have no task id and are left out."
    if report.unscored_runs:
        yield f"  {report.unscored_runs} runs have no verified outcome (task.outcome) and count as unknown."
    yield from _results(report)
    yield from _consistency(report)
    if judge := report.judge_agreement:
        yield ""
        yield _line("judge and human agree", judge.agreement, ".1%", f"on {judge.runs} runs")
        yield _line("kappa", judge.kappa, ".2f")
        yield f"  The judge passed {judge.judge_passed_human_failed} runs that a human failed."
    if report.against:
        yield from _table(report.against)


def _results(report: Report) -> Iterator[str]:
    if not report.pass_hat_k:
        return
    yield ""
    depths = zip(report.pass_hat_k, report.pass_hat_k_intervals, report.pass_hat_k_tasks, strict=True)
    for k, (value, interval, tasks) in enumerate(list(depths)[:_SHOWN], 1):
        yield _line(f"pass^{k}", Estimate(value, interval), ".3f", "" if tasks == report.tasks else f"on {tasks} tasks")
    if report.rewordings:
        note = f"best wording minus worst, on {report.rewordings.tasks} tasks"
        yield _line("spread across wordings", report.rewordings.spread, ".3f", note)
    for failures in report.failures[:_SHOWN]:
        label = f"failures, {failures.severity}" if failures.severity else "failures, unrated"
        yield _line(label, failures.share, ".1%", f"{failures.runs} runs")
    if report.claimed_but_failed:
        yield f"  {report.claimed_but_failed} failed runs claimed success."
    yield _line("tokens per success", report.tokens_per_success, ",.0f")
    unpriced = report.tokens_per_success and not report.cost_per_success
    yield _line("cost per success", report.cost_per_success, ".4g", "give 'prices' in --rules" if unpriced else "")


def _consistency(report: Report) -> Iterator[str]:
    alike = report.consistency
    yield ""
    if not alike.duration_variation:
        yield "  No task was run twice, so consistency is unknown."
        return
    yield _line("same tool mix", alike.tool_mix, ".3f")
    yield _line("same tool order", alike.tool_order, ".3f")
    yield _line("tool calls vary by", alike.tool_calls_variation, ".1%")
    yield _line("tokens vary by", alike.tokens_variation, ".1%")
    yield _line("duration varies by", alike.duration_variation, ".1%")


def _line(label: str, estimate: Estimate | None, form: str, note: str = "") -> str:
    value = "unknown" if estimate is None else format(estimate.value, form)
    interval = (
        f"[{estimate.interval[0]:{form}}, {estimate.interval[1]:{form}}]" if estimate and estimate.interval else ""
    )
    return f"  {label:<24}{value:>9}  {interval:<20}{note}".rstrip()


def _table(comparison: Comparison) -> Iterator[str]:
    yield ""
    yield f"Against {comparison.baseline_agent}, paired on {counted(comparison.paired_tasks, 'task')}:"
    yield _cells("measure", "baseline", "candidate", "change", "interval", "p", "verdict")
    yield from map(_row, comparison.measures)
    for tasks, whose in ((comparison.missing_tasks, "baseline"), (comparison.new_tasks, "candidate")):
        if tasks:
            names = ", ".join(tasks[:_SHOWN]) + (", ..." if len(tasks) > _SHOWN else "")
            yield f"  Only the {whose} ran {counted(len(tasks), 'task')}: {names}"
    for row in comparison.measures:
        if 0 < row.tasks < comparison.paired_tasks:
            measure = row.measure.replace("_", " ")
            yield f"  Only {counted(row.tasks, 'task')} had {measure} on both sides; the others are not in that row."
    if any(row.verdict == "unproven" for row in comparison.measures):
        yield "  Unproven: beyond the tolerance, but chance could explain it. More tasks or repeats would tell."
    regressed = [row.measure.replace("_", " ") for row in comparison.measures if row.verdict == "regressed"]
    yield f"Regression in {', '.join(regressed)}." if regressed else "No regression."


def _row(row: Row) -> str:
    level, change = _FORMATS[row.measure]
    numbers = ((row.baseline, level), (row.candidate, level), (row.change, change), (row.p_value, ".2g"))
    *values, p_value = ("-" if number is None else format(number, form) for number, form in numbers)
    interval = f"[{row.interval[0]:{change}}, {row.interval[1]:{change}}]" if row.interval else ""
    return _cells(row.measure.replace("_", " "), *values, interval, p_value, row.verdict)


def _cells(*cells: str) -> str:
    return "  {:<12}{:>10}{:>11}{:>9}  {:<20}{:>7}  {}".format(*cells)
