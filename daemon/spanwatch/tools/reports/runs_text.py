"""The text form of `spanwatch runs`: a line for each run, then what the detectors can see of each agent."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from spanwatch.formatting import TERMINAL_TIME, counted, moment, paragraph, printable, words
from spanwatch.pipeline.extract.setup_hints import cure
from spanwatch.rules.model import RuleSet
from spanwatch.tools.reports.runs_json import run_as_json
from spanwatch_detectors.facts import AgentKey, RunFacts
from spanwatch_detectors.needs import Need, carried
from spanwatch_detectors.registry import detectors

_ROW = "{:20}  {:32}  {:22}  {:16}  {:>5} {:>6} {:>7} {:>7}  {}"
_HEADINGS = ("ENDED", "TRACE", "AGENT", "TASK TYPE", "TOOLS", "ERRORS", "RETRIES", "TOKENS", "NOTES")


@dataclass
class _Coverage:
    """A tally of which inputs of the detectors one agent's runs carry."""

    runs: int = 0
    dialects: set[str] = field(default_factory=set)
    seen: set[Need] = field(default_factory=set)
    missed: set[Need] = field(default_factory=set)

    def add(self, run: RunFacts) -> None:
        self.runs += 1
        self.dialects.update(run.dialects)
        for need in Need:
            if need not in self.seen and (present := carried(run, need)) is not None:
                (self.seen if present else self.missed).add(need)

    def lacks(self, needs: Iterable[Need]) -> Need | None:
        return next((need for need in needs if need in self.missed and need not in self.seen), None)


def describe_runs(runs: Iterable[RunFacts], rules: RuleSet, advice: Callable[[], list[str]]) -> Iterator[str]:
    agents: defaultdict[AgentKey, _Coverage] = defaultdict(_Coverage)
    for run in runs:
        if not agents:
            yield _ROW.format(*_HEADINGS)
        agents[run.agent].add(run)
        yield _row(run)
    if not agents:
        yield "No agent runs. If these spans use their own attribute names, describe them under `mapping` in the rules."
        return
    for text in advice():
        yield ""
        yield from paragraph(text, 0)
    for agent in sorted(agents):
        yield ""
        yield from _coverage_table(agent, agents[agent], rules)


def _row(run: RunFacts) -> str:
    facts = run_as_json(run)
    tokens = [count for count in (run.input_tokens, run.output_tokens) if count is not None]
    numbers = (facts["tool_calls"], facts["tool_errors"], facts["retries"], sum(tokens) if tokens else None)
    notes = [
        *facts["resolved_models"][:3],
        "incomplete" * (not run.complete),
        "paused" * run.paused,
        *(f"admits {kind}" for kind in facts["admissions"]),
        facts["outcome"],
    ]
    names = (printable(str(run.agent)), printable(run.task_type) or "-")
    cells = ("-" if number is None else number for number in numbers)
    ended = moment(run.ended, TERMINAL_TIME)
    return _ROW.format(ended, run.trace_id, *names, *cells, printable(", ".join(filter(None, notes)))).rstrip()


def _coverage_table(agent: AgentKey, coverage: _Coverage, rules: RuleSet) -> Iterator[str]:
    by_lack: defaultdict[Need | None, list[str]] = defaultdict(list)
    for name in dict.fromkeys(rule.detector for rule in rules.enabled if rule.covers_agent(agent)):
        by_lack[coverage.lacks(detectors()[name].needs)].append(name)
    dialects = tuple(sorted(coverage.dialects))
    rows = [("dialect", ", ".join(dialects) or "unknown"), ("can see", ", ".join(by_lack.pop(None, ["nothing"])))]
    for need in Need:
        if need in by_lack:
            rows.append(("blind", f"{', '.join(by_lack[need])} (no {words(need)})"))
            rows.append(("  cure", cure(dialects, need)))
    yield printable(f"Coverage of {agent}, from {counted(coverage.runs, 'run')}")
    for label, text in rows:
        yield from paragraph(f"{label:9}{text}", 2, 9)
