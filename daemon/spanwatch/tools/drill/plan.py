"""The timeline of one agent's drill: a healthy stretch, then each fault as a separate continuation of it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice
from random import Random

from msgspec.structs import replace

from spanwatch.rules.phrases import Phrases
from spanwatch.tools.drill.fault import Fault, Injector
from spanwatch.tools.drill.pool import Pool
from spanwatch.tools.drill.silent_faults import on_fallback
from spanwatch_detectors.facts import RunFacts

HEALTHY_RUNS = 400
RUN_INTERVAL = 60.0


class Plan:
    """The runs of one agent's drill, the last of which ends at `ends_at`."""

    def __init__(self, pool: Pool, faulty_runs: int, phrases: Phrases, ends_at: float) -> None:
        self.pool = pool
        self._phrases = phrases
        total = HEALTHY_RUNS + faulty_runs
        runs = list(_scheduled(islice(pool.draw(Random(0)), total), ends_at - (total - 1) * RUN_INTERVAL))
        # A fallback is known only if it has answered before, and in the first runs it is no change of model.
        runs[2] = on_fallback(runs[2])
        self.resampled = len(pool.runs) < total
        self.healthy: Sequence[RunFacts] = runs[:HEALTHY_RUNS]
        self.control: Sequence[RunFacts] = runs[HEALTHY_RUNS:]
        """How the runs would have gone on without a fault."""

    def applies(self, fault: Fault) -> bool:
        return not (fault.needs_tools and self.pool.has_no_tools)

    def faulty(self, fault: Fault) -> list[RunFacts]:
        injector = Injector(Random(fault.name), self._phrases)
        runs = _scheduled(self.control, self.control[0].ended, RUN_INTERVAL / fault.pace)
        return [fault.apply(run, injector) for run in runs]

    def faulty_runs_by(self, time: float, pace: int = 1) -> int:
        first = self.control[0].ended
        return sum(first + index * (RUN_INTERVAL / pace) <= time + 1e-3 for index in range(len(self.control)))


def _scheduled(runs: Iterable[RunFacts], first_end: float, interval: float = RUN_INTERVAL) -> Iterable[RunFacts]:
    for index, run in enumerate(runs):
        end = first_end + index * interval
        yield replace(run, started=end - (run.ended - run.started), ended=end)
