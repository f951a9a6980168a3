"""Whatever is ever-new meets a limit, and what overflows is counted."""

from itertools import count

from msgspec.structs import replace

from spanwatch.pipeline.alerts import incidents
from spanwatch.pipeline.judging import agent, judge, outcomes
from spanwatch_detectors.facts import AgentKey, LateOutcome, OpenRun, Outcome, ToolCall
from spanwatch_detectors.features import frequencies
from tests.support.judging import AGENT, STORM, World, changed, warm


def ever_new(make):
    numbers = count()
    return lambda run, rng: replace(run, **make(next(numbers)))


def test_new_agents_past_the_limit_are_counted_and_evict_no_other(monkeypatch):
    monkeypatch.setattr(judge, "MAX_AGENTS", 3)
    world = warm().play(5, ever_new(lambda n: {"agent": AgentKey(f"agent-{n}")}))
    assert world.judge.counters["agents_overflow"] == 3
    assert len(world.play(20, STORM).pages) == 1


def test_task_types_past_the_limit_share_one_baseline(monkeypatch):
    monkeypatch.setattr(agent, "MAX_TASK_TYPES", 3)
    world = World().play(10, ever_new(lambda n: {"task_type": f"task-{n}"}))
    assert {task.name: task.totals.runs for task in world.view.task_types}["(other)"] == 7
    assert world.judge.counters["task_types_overflow"] == 7


def test_agents_seen_once_make_room_after_an_hour_and_an_idle_one_with_a_baseline_stays(monkeypatch):
    monkeypatch.setattr(judge, "MAX_AGENTS", 3)
    world = warm().play(5, ever_new(lambda n: {"agent": AgentKey(f"agent-{n}")})).wait(2 * 3600)
    world.play(1, lambda run, rng: replace(run, agent=AgentKey("newcomer"))).wait(2 * 3600)
    assert [key.name for key in world.judge.keys()] == ["support", "newcomer"]  # noqa: SIM118


def test_past_the_limit_on_all_task_types_an_agent_still_gets_its_first_few(monkeypatch):
    monkeypatch.setattr(agent, "MAX_TASK_TYPES_IN_ALL", 6)
    monkeypatch.setattr(agent, "ASSURED_TASK_TYPES", 2)
    world = World().play(10, ever_new(lambda n: {"task_type": f"task-{n}"})).restart()
    world.play(5, ever_new(lambda n: {"agent": AgentKey("newcomer"), "task_type": f"task-{n}"}))
    assert [len(view.task_types) for view in world.judge.agents()] == [6 + 1, 2 + 1]
    assert world.judge.counters["task_types_overflow"] == 4 + 3


def test_split_values_past_the_limit_share_one_baseline(monkeypatch):
    monkeypatch.setattr(agent, "MAX_SPLIT_VALUES", 3)
    tenants = ever_new(lambda n: {"splits": {"tenant": str(n)}})
    world = World("name: retry_storm, split_by: tenant", "name: tool_calls, enabled: false").play(100, tenants)
    assert world.judge.counters["split_values_overflow"] == 97
    assert world.play(30, tenants, STORM).pages[0].labels["split"] == "tenant=(other)"


def test_scores_past_the_limit_are_counted():
    scores = tuple(Outcome(name=f"score-{n}", score=1.0) for n in range(outcomes.MAX_SCORES + 2))
    assert World().play(1, changed(outcomes=scores)).judge.counters["scores_overflow"] == 2


def runaway(world, tool):
    world.send(OpenRun(agent=AGENT, trace_id="a", started=0, at=world.now, tool=tool, repeats=50, tool_calls=50))


def test_an_incident_holds_only_so_much_evidence_and_stops_sending_updates():
    world = World()
    for number in range(incidents.MAX_CONDITIONS + 30):
        runaway(world, f"tool-{number}")
    assert len(world.firing[0].evidence) == len(world.events) == incidents.MAX_CONDITIONS
    assert world.judge.counters["evidence_overflow"] == 30
    runaway(world.wait(3600), "one")
    runaway(world, "two")
    assert [event.status for event in world.events[-3:]] == ["resolved", "firing", "updated"]


def test_history_is_bounded():
    world = World()
    for _ in range(incidents.MAX_HISTORY + 5):
        runaway(world, "tool")
        world.wait(3600)
    assert len(world.judge.alerts()) == incidents.MAX_HISTORY
    assert world.judge.counters["history_overflow"] == 5


def test_tools_past_the_limit_are_counted(monkeypatch):
    monkeypatch.setattr(frequencies, "MAX_TRAITS", 40)
    assert warm().judge.counters["tools_overflow"] == 0
    world = World().play(29, ever_new(lambda n: {"calls": tuple(ToolCall(f"{n}-{i}", f"{n}-{i}") for i in range(3))}))
    assert world.judge.counters["tools_overflow"] >= 29 * 3 - 40


def test_runs_that_are_forgotten_before_their_outcome_are_counted(monkeypatch):
    monkeypatch.setattr(outcomes, "MAX_RUN_RECORDS", 5)
    world = World().play(1)
    (run,) = world.runs
    success = Outcome(success=True)
    world.send(LateOutcome(agent=AGENT, task_type=run.task_type, at=world.now, outcome=success, trace_id=run.trace_id))
    assert world.play(8).judge.counters["runs_unscored_overflow"] == 3


def test_a_flood_is_sampled_for_the_tests_and_counted_in_full():
    world = World().play(2200, every=0.001)
    assert sum(task.totals.runs for task in world.view.task_types) == 2200
    assert world.judge.counters["runs_not_sampled"] > 0
