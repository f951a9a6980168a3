from spanwatch_detectors.builtin import config_change
from tests.detectors.builtin.policy.timeline import Timeline


def alarms(*runs):
    timeline = Timeline(config_change.DETECTOR)
    return [text for run in runs for text in timeline.run(**run)]


def test_each_kind_of_change_is_announced_once():
    old, new = {"version": "1", "prompt": 1, "toolset": 3}, {"version": "2", "prompt": 2, "toolset": 4}
    assert alarms(*[old] * 20, *[new, old] * 20) == [
        "The agent version changed from 1 to 2",
        "The system prompt changed from 00000001 to 00000002",
        "The tool definitions changed from 00000003 to 00000004",
    ]


def test_a_prompt_that_is_new_on_every_run_is_no_change():
    assert alarms(*({"prompt": n} for n in range(1, 100))) == []


def test_a_new_task_type_may_bring_its_own_prompt():
    assert alarms(*[{"prompt": 1}] * 20, *[{"prompt": 2, "task_type": "new"}, {"prompt": 1}] * 5) == []


def test_a_run_without_its_prompt_is_no_change():
    assert alarms(*[{"prompt": 1}] * 20, {}, {"prompt": 1}) == []
