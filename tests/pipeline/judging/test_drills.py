"""A drill is judged in scratch state."""

from spanwatch.pipeline.judging.inputs import DrillEnded
from tests.support.judging import AGENT, HOUR, STORM, World, changed, warm

DRILL = changed(drill="d1")
ENDED = DrillEnded(agent=AGENT, drill="d1", passed=True)


def drilled(world):
    return world.play(80, DRILL, every=5).play(60, DRILL, STORM, every=5)


def test_a_drill_pages_marked_and_leaves_the_real_baseline_untouched():
    world = warm()
    before = world.judge.export_agent(AGENT)
    drilled(world).send(ENDED)
    assert [alert.labels["drill"] for alert in world.pages] == ["d1"]
    assert world.firing == []
    assert world.judge.export_agent(AGENT) == before
    assert world.judge.drills_passed() == {AGENT: world.now}


def test_runs_that_straggle_in_after_their_drill_are_counted_and_dropped():
    world = drilled(World().send(ENDED).restart())
    assert world.events == []
    assert world.judge.counters["drill_runs_late"] == 140


def test_a_drill_that_is_never_ended_ends_by_itself():
    world = drilled(World()).wait(2 * HOUR)
    assert (len(world.pages), world.firing, world.judge.drills_passed()) == (1, [], {})


def test_an_agent_that_only_drills_is_not_listed_but_its_alerts_are():
    world = drilled(World()).send(ENDED)
    assert world.judge.agents() == []
    assert len(world.judge.alerts()) == 1
