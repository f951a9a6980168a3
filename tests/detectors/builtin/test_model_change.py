import pytest
from msgspec.structs import replace

from spanwatch_detectors.builtin import model_change
from spanwatch_detectors.facts import ModelUse
from tests.detectors.builtin.policy.timeline import Timeline
from tests.support.judging import DAY, on_model, warm

OLD, NEW = ModelUse("large", "large-2026-01"), ModelUse("large", "large-2026-02")
SMALL, TINY = ModelUse("small", "small-2026-01"), ModelUse("tiny", "tiny-2026-01")


def alarms(*runs):
    """Each run is a list of model uses, or the fields of its facts."""
    timeline = Timeline(model_change.DETECTOR)
    fields = (run if isinstance(run, dict) else {"models": tuple(run)} for run in runs)
    return [(index, text) for index, run in enumerate(fields) for text in timeline.run(**run) if text]


def test_a_new_id_behind_an_alias_fires_on_its_first_run_and_once():
    found = alarms(*[[OLD]] * 30, *[[NEW], [OLD]] * 30)
    assert found == [(30, "The alias large now resolves to large-2026-02, not large-2026-01")]


def test_a_change_during_warm_up_fires_once_the_new_id_has_taken_over():
    assert len(alarms(*[[OLD]] * 10, *[[NEW]] * 30)) == 1


def test_a_steady_split_is_no_change():
    assert alarms(*[[OLD], [OLD], [OLD], [NEW]] * 30) == []


def test_a_planner_and_a_worker_on_different_models_are_no_change():
    assert alarms(*[[OLD, SMALL], [OLD], [SMALL]] * 30) == []


@pytest.mark.parametrize("resolved", ["large", "openai/large", "<synthetic>", "unknown", None])
def test_an_echo_or_placeholder_is_no_change(resolved):
    assert alarms(*[[OLD]] * 30, *[[ModelUse("large", resolved)]] * 30, [OLD]) == []


def test_a_gateway_that_begins_to_disclose_the_model_is_no_change():
    assert alarms(*[[ModelUse("large", "large")]] * 30, *[[OLD]] * 30) == []


def test_a_change_of_the_request_is_told_from_a_change_of_the_alias():
    ((index, text),) = alarms(*[[OLD]] * 30, *[[SMALL]] * 30)
    assert index == 30
    assert text.startswith("The agent now requests the model small, not large")


@pytest.mark.parametrize("first", [{"small_talk": True}, {"paused": True}, {"task_type": "new"}])
def test_a_change_of_the_request_is_not_lost_to_an_odd_first_run(first):
    assert [index for index, _ in alarms(*[[OLD]] * 30, first | {"models": (SMALL,)}, *[[SMALL]] * 30)] == [31]


def test_a_new_task_type_may_bring_its_own_model():
    assert alarms(*[[OLD]] * 30, *[{"task_type": "new", "models": (SMALL,)}, [OLD]] * 30) == []


def test_sub_agents_that_seldom_run_may_bring_their_own_models():
    assert alarms(*[[OLD]] * 30, [OLD, SMALL], [OLD, TINY], [OLD], [OLD, SMALL]) == []


def test_the_sub_agent_whose_model_changed_is_named():
    ((_, text),) = alarms(*[[OLD]] * 30, [replace(NEW, sub_agent="clerk")])
    assert text.endswith("in the sub-agent clerk")


def test_ids_that_are_new_on_every_run_are_no_change():
    assert alarms(*([ModelUse("large", f"replica-{n}")] for n in range(300))) == []


def test_the_alert_resolves_when_the_old_model_is_back():
    assert warm().play(5, on_model("large-2026-02")).play(60).resolutions == ["recovered"]


def test_a_model_that_stays_is_accepted_after_a_day():
    world = warm().play(60, on_model("large-2026-02"), every=DAY / 40)
    assert (len(world.pages), world.resolutions) == (1, ["accepted"])
