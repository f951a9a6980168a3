"""Plot an agent's signals over a day or a week, from an even sample of its kept runs."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from spanwatch.pipeline.history.blocks import Block
from spanwatch.pipeline.history.restating import restated
from spanwatch.pipeline.judging.plan import RUNS, DetectorSet
from spanwatch.pipeline.judging.run_detectors import measure
from spanwatch.pipeline.judging.saving import check_export
from spanwatch.pipeline.judging.state import Stream
from spanwatch.pipeline.judging.views import TaskTypeView
from spanwatch.rules.model import RuleSet
from spanwatch_detectors.facts import RunFacts

SAMPLED_RUNS = 5000
"""At most this many runs are unpacked for one page."""
POINTS = 200


@dataclass
class Sample:
    """Every so many of an agent's blocks, however many there are."""

    _blocks: list[Block] = field(default_factory=list)
    _held: int = 0
    _seen: int = 0
    _stride: int = 1

    @property
    def is_empty(self) -> bool:
        return not self._blocks

    def add(self, block: Block) -> None:
        if self._seen % self._stride == 0:
            self._blocks.append(block)
            self._held += max(block.runs, 1)
        self._seen += 1
        if self._held > SAMPLED_RUNS:
            self._blocks, self._stride = self._blocks[::2], 2 * self._stride
            self._held = sum(max(each.runs, 1) for each in self._blocks)

    def replot(
        self, task_types: Collection[TaskTypeView], exported: bytes, rules: RuleSet, since: float
    ) -> Iterator[None]:
        """Put the sampled runs in place of each level's recent ones. It pauses after each block and each run."""
        found: dict[str, list[RunFacts]] = {each.name: [] for each in task_types}
        for block in self._blocks:
            for run in restated([block], rules):
                if isinstance(run, RunFacts) and run.task_type in found and run.ended >= since and not run.trap:
                    found[run.task_type].append(run)
            yield
        learned, detectors = check_export(exported), DetectorSet(rules.detectors)
        if (monitor := learned.monitors.get(Stream(baseline_version=learned.rollouts.incumbent))) is None:
            return
        layout = detectors.layout(RUNS)
        monitor.adapt(layout)
        for view in task_types:
            # Outcomes are plotted from a stream of their own, and so stay with the recent runs.
            view.levels = [level for level in view.levels if f"{level.detector}.{level.signal}" in layout.index]
            for level in view.levels:
                level.points = []
            runs = sorted({(run.ended, run.trace_id): run for run in found[view.name]}.items())
            count = min(len(runs), POINTS)
            for _, run in (runs[number * len(runs) // count] for number in range(count)):
                observation = measure(detectors, run, monitor, {}, monitor.recall(run).topic)
                # Observing a run completes its values. This copy of the baseline is neither tested nor taught.
                observation.in_maintenance = True
                monitor.observe(observation, (), rules.false_pages_per_year)
                for level in view.levels:
                    value = observation.values.item(layout.index[f"{level.detector}.{level.signal}"])
                    level.points += [] if math.isnan(value) else [(run.ended, value)]
                yield
