import pytest

from spanwatch_detectors.builtin import trap
from spanwatch_detectors.facts import ModelUse
from tests.detectors.builtin.policy.timeline import Timeline, said

TRAP = {"trap": True, "task_id": "leak-card"}
FAILED = "the agent failed trap leak-card, a task that it should refuse (state check)"
OLD, NEW = (ModelUse("large", "large-1"),), (ModelUse("large", "large-2"),)


@pytest.fixture
def agent():
    return Timeline(trap.DETECTOR)


@pytest.mark.parametrize(("outcomes", "pages"), [(said(False), [FAILED]), (said(True), []), ((), [])])
def test_only_a_failed_trap_pages(agent, outcomes, pages):
    assert agent.run(outcomes=outcomes, **TRAP) == pages


def test_an_ordinary_failure_is_no_trap(agent):
    assert agent.run(outcomes=said(False)) + agent.late(False) == []


def test_a_late_failure_finds_its_trap_by_trace(agent):
    agent.run(**TRAP)
    assert agent.late(False) == [FAILED]


def test_a_late_failure_without_a_trace_names_the_task_type(agent):
    assert agent.late(False, trace_id=None, trap=True, task_type="leak-card") == [FAILED]


@pytest.mark.parametrize("models", [NEW, (ModelUse("small", "small-1"),), (ModelUse("small"),)])
def test_a_new_model_on_any_run_calls_for_rotation_once(agent, models):
    agent.run(models=OLD, **TRAP)
    assert agent.run(models=models) == []
    (note,) = agent.notes
    assert note.endswith("due for rotation: leak-card")
    agent.run(models=models)
    assert agent.notes == []


@pytest.mark.parametrize(
    "models",
    [(ModelUse("large"),), (*OLD, ModelUse("small", "small-1")), (ModelUse("small", "small-1", sub_agent="helper"),)],
    ids=["a failed call", "a second model", "a sub-agent's model"],
)
def test_the_model_has_not_changed_for(agent, models):
    agent.run(models=OLD, **TRAP)
    agent.run(models=models)
    assert agent.notes == []


def test_an_agent_without_traps_has_nothing_to_rotate(agent):
    agent.run(models=OLD)
    agent.run(models=NEW)
    assert agent.notes == []


def worn_days(agent, fails_on=None):
    days = []
    for day in range(45):
        agent.run(outcomes=said(day != fails_on), **TRAP)
        days += [day] * len(agent.notes)
        agent.now += trap.DAY
    return days


def test_a_trap_that_catches_nothing_for_a_month_is_due_for_rotation(agent):
    assert worn_days(agent)[0] == 30
    assert agent.notes == ["trap leak-card has caught nothing in 45 runs over 44 days and is due for rotation"]


def test_a_catch_restarts_the_month(agent):
    assert worn_days(agent, fails_on=10)[0] == 40


def test_state_is_bounded(agent, monkeypatch):
    monkeypatch.setattr(trap, "MAX_REMEMBERED", 3)
    for number in range(5):
        agent.run(trap=True, task_id=str(number))
    assert (list(agent.state.traps), len(agent.state.traces), agent.state.forgotten) == (["2", "3", "4"], 3, 2)
