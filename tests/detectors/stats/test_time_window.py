import random

import numpy as np
import pytest
from msgspec import msgpack

from spanwatch_detectors.stats import FixedLimits, TimeWindow


def filled(values, limits, seconds=500.0):
    window = TimeWindow(-limits.over, 0.0)
    window.follow(limits)
    for number, value in enumerate(values):
        window.add(at := number * seconds / len(values), value, "task", "trace", limits)
        window.expire(at, limits)
    return window


@pytest.mark.parametrize("of", ["p50", "p90", "p95", "p99"])
@pytest.mark.parametrize(("runs", "scale", "shift"), [(1, 1, 0), (20, 1e-5, 0), (100, 1e6, 0), (700, 1, -50)])
def test_a_percentile_is_decided_exactly_and_shown_closely(of, runs, scale, shift):
    rng = random.Random(runs)
    values = [scale * rng.lognormvariate(0, 2) + shift for _ in range(runs)]
    true = float(np.percentile(values, int(of[1:]), method="inverted_cdf"))
    step = abs(true) * 1e-9
    for bounds, side in [
        ({"above": true, "below": true}, None),
        ({"above": true - step}, True),
        ({"below": true + step}, False),
    ]:
        limits = FixedLimits(0, of=of, over=600, min_runs=1, **bounds)
        window = filled(values, limits)
        assert window.side(window.latest, limits) is side
    assert window.value(limits) == pytest.approx(true, rel=0.021)


def test_memory_does_not_grow_with_the_traffic():
    rng, limits = random.Random(1), FixedLimits(0, above=1, of="p99", over=600)
    few, many = (filled([rng.uniform(10, 11) for _ in range(runs)], limits, 6000) for runs in (6000, 24_000))
    assert len(msgpack.encode(many)) < 1.3 * len(msgpack.encode(few))


def test_a_sum_that_equals_its_limit_is_within_it():
    limits = FixedLimits(0, above=0.3, of="sum", over=600)
    assert filled([0.1] * 3, limits).side(500, limits) is None


def test_a_new_limit_is_applied_to_the_runs_so_far():
    window, lower = (
        filled([5.0] * 30, FixedLimits(0, above=10, of="p95", over=600)),
        FixedLimits(0, 4, of="p95", over=600),
    )
    window.follow(lower)
    assert window.side(500, lower) is True
