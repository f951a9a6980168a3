"""The traffic that is measured, and what a measurement gives."""

import time
from itertools import islice
from typing import NamedTuple

from benchmarks import traffic
from benchmarks.speed import shapes
from benchmarks.traffic import Fleet

# The warm-up of the busy fleet lasts until its agents have used up the burst in which every run is tested.
FLEETS = {
    "busy": (Fleet(agents=2, task_types=10, runs_per_second=50), 4400, 6000),
    "slow": (Fleet(agents=10, task_types=10, runs_per_second=1 / 60), 2500, 3000),
}
"""With the runs of the warm-up and the runs that are measured."""
PLAIN_RUNS = 100, 1500


class Workload(NamedTuple):
    warm_up: list
    measured: list
    further: object = None
    """The runs that come next."""


class Cost(NamedTuple):
    seconds: float
    """Of CPU time, for a span unless the measurement says otherwise."""
    peak_mb: float | None = None
    notifications: object = None
    restart_mb: float | None = None


def fleet(name):
    shape, *sizes = FLEETS[name]
    return _taken_from(traffic.runs(shape, time.time() - 86400), *sizes)


def mostly_plain():
    return _taken_from(shapes.among_plain_spans(time.time() - 86400), *PLAIN_RUNS)


def long_history(is_flat):
    start = time.time() - 86400
    warm_up = shapes.long_history(10, start, is_flat)
    return Workload(list(warm_up), list(shapes.long_history(shapes.HISTORY_CALLS, start + 60, is_flat)))


def _taken_from(runs, warm_up, measured):
    return Workload(list(traffic.requests(islice(runs, warm_up))), list(traffic.requests(islice(runs, measured))), runs)


def bytes_in(requests):
    return sum(len(request.body) for request in requests)


def spans_in(requests):
    return sum(request.spans for request in requests)
