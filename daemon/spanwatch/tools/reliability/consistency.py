"""How alike the repeated runs of a task are."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import combinations
from statistics import fmean, stdev

from msgspec import Struct

from spanwatch.tools.reliability.intervals import Estimate, mean_share, mean_size
from spanwatch.tools.reliability.suite import Suite, tokens, tool_calls
from spanwatch_detectors.facts import RunFacts

_ALL_PAIRS_UP_TO = 30


class Consistency(Struct):
    tool_mix: Estimate | None
    """From 0 to 1, where 1 is always the same."""
    tool_order: Estimate | None
    tool_calls_variation: Estimate | None
    """The standard deviation over the mean, where 0 is always the same."""
    tokens_variation: Estimate | None
    duration_variation: Estimate | None


def consistency(suite: Suite) -> Consistency:
    tasks = [[run for run in runs if run.is_whole_task] for runs in suite.tasks.values()]
    paths = [[_path(run) for run in runs if run.calls_known] for runs in tasks]
    pairs = [_pairs(task) for task in paths if len(task) > 1]
    return Consistency(
        tool_mix=mean_share([fmean(mix_overlap(*pair) for pair in task) for task in pairs]),
        tool_order=mean_share([fmean(order_overlap(*pair) for pair in task) for task in pairs]),
        tool_calls_variation=_variation(tasks, tool_calls),
        tokens_variation=_variation(tasks, tokens),
        duration_variation=_variation(tasks, lambda run: run.seconds),
    )


def mix_overlap(one: Sequence[str], other: Sequence[str]) -> float:
    """The part that two runs' shares of calls per scope have in common."""
    if not one or not other:
        return float(not one and not other)
    counts = Counter(other)
    common = sum(min(count * len(other), counts[scope] * len(one)) for scope, count in Counter(one).items())
    return common / (len(one) * len(other))


def order_overlap(one: Sequence[str], other: Sequence[str]) -> float:
    """The share of both runs' calls that lie on their longest common subsequence."""
    if not one and not other:
        return 1.0
    # The bit-vector method of Crochemore et al. (2001): a zero bit for each call matched so far.
    places: dict[str, int] = {}
    for index, scope in enumerate(one):
        places[scope] = places.get(scope, 0) | 1 << index
    unmatched = everything = (1 << len(one)) - 1
    for scope in other:
        hits = unmatched & places.get(scope, 0)
        unmatched = ((unmatched + hits) | (unmatched - hits)) & everything
    return 2 * (len(one) - unmatched.bit_count()) / (len(one) + len(other))


def _path(run: RunFacts) -> list[str]:
    """Calls that ran side by side are sorted, since their order means nothing."""
    groups: list[list[str]] = []
    for call in run.calls:
        if not (call.concurrent and groups):
            groups.append([])
        groups[-1].append(call.scope)
    return [scope for group in groups for scope in sorted(group)]


def _pairs(paths: Sequence[list[str]]) -> list[tuple[list[str], list[str]]]:
    if len(paths) <= _ALL_PAIRS_UP_TO:
        return list(combinations(paths, 2))
    # Each run meets a few others from across the list, which keeps the work linear.
    steps = [len(paths) * part // 10 for part in range(1, 6)]
    return [(path, paths[index - step]) for index, path in enumerate(paths) for step in steps]


def _variation(tasks: Sequence[Sequence[RunFacts]], measure: Callable[[RunFacts], float | None]) -> Estimate | None:
    values = [[value for run in runs if (value := measure(run)) is not None] for runs in tasks]
    return mean_size([stdev(task) / fmean(task) if any(task) else 0.0 for task in values if len(task) > 1])
