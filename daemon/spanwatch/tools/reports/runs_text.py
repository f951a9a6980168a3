"""The text form of `spanwatch runs`: a line for each run, then what the detectors can see of each agent."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from spanwatch.formatting import TERMINAL_TIME, counted, moment, paragraph, printable, words
from spanwatch.pipeline.judging import coverage, run_sentinels
from spanwatch.pipeline.judging.plan import DetectorSet, Plan, plan_for
from spanwatch.pipeline.judging.run_detectors import without_tools
from spanwatch.pipeline.judging.state import AgentState
from spanwatch.rules.model import RuleSet
from spanwatch.tools.reports.runs_json import run_as_json
from spanwatch_detectors.facts import AgentKey, RunFacts
from spanwatch_detectors.needs import Gap, Need

_ROW = "{:20}  {:32}  {:22}  {:16}  {:>5} {:>6} {:>7} {:>7}  {}"
_HEADINGS = ("ENDED", "TRACE", "AGENT", "TASK TYPE", "TOOLS", "ERRORS", "RETRIES", "TOKENS", "NOTES")


class _Coverage:
    """One agent's runs, counted as the daemon counts them to tell which rules are blind."""

    def __init__(self, agent: AgentKey, rules: RuleSet, detectors: DetectorSet) -> None:
        self.state, self.plan = AgentState(agent), plan_for(rules, detectors, agent)

    def add(self, run: RunFacts) -> None:
        state = self.state
        state.runs += 1
        if run.outcomes:
            state.outcome_at = run.ended
        coverage.note_run(state.learned, self.plan, run)
        for bound in self.plan.sentinel_rules:
            if bound.properties.gap and bound.covers(run.task_type):
                seen = without_tools(run, bound.rule.exempt_tools)
                bound.sentinel.observe(run_sentinels.state_of(state, bound), seen, bound.options)


def describe_runs(runs: Iterable[RunFacts], rules: RuleSet, advice: Callable[[], list[str]]) -> Iterator[str]:
    agents: dict[AgentKey, _Coverage] = {}
    detectors = DetectorSet(rules.detectors)
    for run in runs:
        if not agents:
            yield _ROW.format(*_HEADINGS)
        if run.agent not in agents:
            agents[run.agent] = _Coverage(run.agent, rules, detectors)
        agents[run.agent].add(run)
        yield _row(run)
    if not agents:
        return
    for text in advice():
        yield ""
        yield from paragraph(text, 0)
    for agent in sorted(agents):
        yield ""
        yield from _coverage_table(agents[agent].state, agents[agent].plan)


def _row(run: RunFacts) -> str:
    facts = run_as_json(run)
    tokens = [count for count in (run.input_tokens, run.output_tokens) if count is not None]
    numbers = (facts["tool_calls"], facts["tool_errors"], facts["retries"], sum(tokens) if tokens else None)
    notes = [
        *facts["resolved_models"][:3],
        "failed" * run.failed,
        "incomplete" * (not run.complete),
        "paused" * run.paused,
        "answer unreadable" * (run.answer is not None and not run.answer.readable),
        *(f"admits {kind}" for kind in facts["admissions"]),
        facts["outcome"],
    ]
    names = (printable(str(run.agent)), printable(run.task_type) or "-")
    cells = ("-" if number is None else number for number in numbers)
    ended = moment(run.ended, TERMINAL_TIME)
    return _ROW.format(ended, run.trace_id, *names, *cells, printable(", ".join(filter(None, notes)))).rstrip()


def _coverage_table(state: AgentState, plan: Plan) -> Iterator[str]:
    gaps = coverage.gaps(state, plan)
    by_gap: defaultdict[Gap | None, dict[str, None]] = defaultdict(dict)
    for rule in plan.rules.values():
        gap = gaps.get(rule.name)
        # Policies differ in what they lack, so a blind one is named.
        by_gap[gap][f"{rule.detector} {rule.name}" if gap and rule.policy else rule.detector] = None
    dialects = ", ".join(sorted(state.learned.dialects)) or "unknown"
    rows = [("dialect", dialects), ("can see", ", ".join(by_gap.pop(None, {"nothing": None})))]
    for gap in sorted(filter(None, by_gap), key=lambda gap: list(Need).index(gap.need)):
        rows += [("blind", f"{', '.join(by_gap[gap])} (no {words(gap.need)})"), ("  cure", gap.cure)]
    yield printable(f"Coverage of {state.agent}, from {counted(state.runs, 'run')}")
    for label, text in rows:
        yield from paragraph(f"{label:9}{text}", 2, 9)
