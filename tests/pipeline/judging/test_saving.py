"""Saving and restoring."""

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from spanwatch.pipeline.judging.inputs import Accept, Reset
from spanwatch.pipeline.judging.judge import Judge
from spanwatch.pipeline.judging.saving import check_export
from spanwatch.pipeline.judging.state import Backup
from spanwatch_detectors import arrays
from spanwatch_detectors.facts import LateOutcome, OpenRun, Outcome
from tests.support.judging import (
    AGENT,
    HOUR,
    STORM,
    World,
    changed,
    more_tokens,
    on_model,
    only,
    rules_of,
    sometimes,
    warm,
)

RULES = (
    "name: tenants, detector: token_usage, split_by: tenant, accept_after: 30m",
    "name: limit, detector: retry_storm, mode: shadow, threshold: {above: 0.5, runs: 5}",
)


def scored(run, rng):
    return replace(run, outcomes=(Outcome(success=rng.random() < 0.7, name="accuracy", score=rng.random()),))


CHANGES = {
    "healthy": (),
    "storm": (STORM,),
    "one task": (only("refund", more_tokens(4)),),
    "model": (on_model("large-2026-02"),),
    "canary": (sometimes(0.4, changed(version="2.0"), more_tokens(4)),),
    "chat": (changed(conversation=7), STORM),
    "scored": (scored,),
    "drill": (changed(drill="d"),),
}
ORDERS = {
    "nothing": lambda run: None,
    "accept": lambda run: Accept(agent=AGENT),
    "accept version": lambda run: Accept(agent=AGENT, version="2.0"),
    "reset": lambda run: Reset(agent=AGENT, task_type="faq"),
    "late": lambda run: LateOutcome(
        agent=AGENT, task_type=run.task_type, at=run.ended, outcome=Outcome(success=False), trace_id=run.trace_id
    ),
    "runaway": lambda run: OpenRun(
        agent=AGENT, trace_id="a", started=0, at=run.ended, tool="t", repeats=30, tool_calls=30
    ),
}
PHASES = st.tuples(st.sampled_from(list(CHANGES)), st.sampled_from(list(ORDERS)), st.sampled_from([0, 0, HOUR]))


def played(phases, restarts):
    world, step = warm(*RULES), 0
    for change, order, pause in phases:
        for _ in range(20):
            run = world.wait(40).facts(*CHANGES[change])
            world.judge.add(run, world.now)
            if (step := step + 1) in restarts:
                world.restart()
        if message := ORDERS[order](run):
            world.judge.add(message, world.now)
        if step in restarts:
            world.restart()
        world.wait(pause)
    return world.events + world.judge.flush(), world.view, world.judge.counters


@settings(max_examples=10, derandomize=True, deadline=None, database=None)
@given(st.lists(PHASES, min_size=3, max_size=5), st.sets(st.integers(1, 60) | st.sampled_from([20, 40]), min_size=1))
def test_saving_and_restoring_at_any_point_gives_the_same_alerts(phases, restarts):
    phases = [("storm", "nothing", 0), *phases]
    unbroken = played(phases, ())
    assert unbroken[0]
    assert played(phases, restarts) == unbroken


def test_a_firing_alert_outlives_a_restart_and_resolves():
    world = warm().play(30, STORM).restart(after=HOUR).play(80)
    assert (len(world.pages), world.resolutions) == (1, ["recovered"])


def test_state_from_a_newer_version_is_refused():
    with pytest.raises(ValueError, match="newer spanwatch"):
        Judge(rules_of()).restore(msgspec.msgpack.encode({"format": 99}))


def test_damaged_state_is_refused():
    with pytest.raises(ValueError, match="damaged"):
        World().judge.restore(warm().judge.snapshot()[:-500])
    with pytest.raises(ValueError, match="damaged"):
        check_export(warm().judge.export_agent(AGENT)[:-500])


def test_an_export_with_part_of_a_specimen_is_refused():
    backup = arrays.decode(warm().judge.export_agent(AGENT), Backup)
    (monitor,) = backup.learned.monitors.values()
    monitor.baseline.tasks["faq"].specimens["answer_drift"].kept.pop()
    with pytest.raises(ValueError, match="wrong shape"):
        check_export(arrays.encode(backup))
