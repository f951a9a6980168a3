"""The life of a baseline: warm-up, rolling, accepting, resetting, seeding and eviction."""

import pytest
from msgspec.structs import replace

from spanwatch.pipeline.judging.inputs import Accept, ImportBaseline, Reset
from spanwatch_detectors.facts import AgentKey, OpenRun
from tests.support.judging import (
    AGENT,
    DAY,
    HOUR,
    MONDAY,
    STORM,
    World,
    changed,
    more_tokens,
    on_model,
    only,
    slower,
    warm,
)

NO_SILENCE = "name: silence, enabled: false"


def task_types(world):
    return {task_type.name: task_type.baseline_runs for task_type in world.view.task_types}


def test_warm_up_shows_its_progress():
    world = World().play(15)
    assert world.rule("tool_calls").state == "learning"
    assert 0.2 < world.rule("tool_calls").progress < 0.8
    assert world.play(60).rule("tool_calls").state == "watching"


def test_staging_does_not_train_production():
    world = warm(NO_SILENCE).play(200, changed(agent=AgentKey("support", "staging")), more_tokens(3))
    assert world.pages == []
    assert [alert.agent for alert in world.play(30, more_tokens(3)).pages] == [AGENT]


def test_a_change_in_the_mix_of_tasks_is_no_shift():
    world = warm(task_types=("faq",) * 4 + ("booking",))
    world.task_types = ("booking",)
    assert world.play(200).pages == []


def test_a_new_task_type_is_no_shift():
    world = warm()
    world.task_types += ("booking",)
    assert world.play(200, only("booking", more_tokens(5), slower(3))).pages == []


def test_twenty_quiet_task_types_that_all_shift_are_caught_together():
    world = warm(runs=200, task_types=[f"task-{n}" for n in range(20)]).play(30, more_tokens(2.5))
    assert [alert.rule for alert in world.pages] == ["token_usage"]


def test_a_fault_that_lasts_a_week_is_still_firing():
    world = warm().play(700, more_tokens(2), every=DAY / 100)
    assert len(world.pages) == 1
    assert world.resolutions == []


def assert_only_creep(pages):
    """Drift is no shift. It is reported once it has added up, which takes well over a month."""
    (alert,) = pages
    assert "gradual" in alert.summary and alert.fired_at > MONDAY + 45 * DAY


def test_drift_of_five_percent_a_week_is_no_shift():
    def drift(run, rng):
        factor = 1.05 ** ((run.ended - MONDAY) / (7 * DAY))
        return slower(factor)(more_tokens(factor)(run, rng), rng)

    world = World(*(f"name: {name}, detector: {name}" for name in ("token_usage", "run_duration")), defaults="false")
    assert_only_creep(world.play(14 * 7 * 20, drift, every=DAY / 20).pages)


@pytest.mark.parametrize("weekly", [1.05, 0.95])
def test_task_types_that_run_once_a_week_follow_drift_and_still_show_a_jump(weekly):
    def work(jump):
        def change(run, rng):
            number = rng.randrange(140)
            usual = (4, 6, 10, 15)[number % 4] * weekly ** ((run.ended - MONDAY) / (7 * DAY)) * jump
            made = round(usual * rng.lognormvariate(0, 0.2))
            calls = tuple(replace(run.calls[0], arguments=place) for place in range(made))
            return replace(run, task_type=f"task-{number}", calls=calls)

        return change

    world = World("name: tool_calls, detector: tool_calls", defaults="false", seed=0)
    assert_only_creep(world.play(14 * 7 * 20, work(1), every=DAY / 20).pages)
    assert len(world.play(70, work(1.3), every=DAY / 20).pages) == 2


def test_a_fault_is_not_learnt_so_its_end_is_no_shift():
    world = warm().play(400, more_tokens(3)).play(200)
    assert len(world.pages) == 1
    assert world.resolutions == ["recovered"]


def test_accept_resolves_the_alert_and_adopts_the_new_normal():
    world = warm().play(60, more_tokens(3)).send(Accept(agent=AGENT))
    assert world.resolutions == ["accepted"]
    assert world.play(150, more_tokens(3)).firing == []
    assert "fell" in world.play(30).firing[0].headline


def test_accepting_one_task_type_leaves_another_with_the_same_shift_firing():
    world = warm(runs=240, task_types=("refund", "faq", "booking", "other"))
    world.play(100, only("refund", more_tokens(3)))
    both = only("refund", more_tokens(3)), only("faq", more_tokens(3))
    world.play(100, *both).send(Accept(agent=AGENT, task_type="refund")).play(150, *both)
    (alert,) = world.firing
    assert {name for item in alert.evidence if not item.is_over for name in item.task_types} == {"faq"}


def test_accepting_one_rule_leaves_the_others_firing():
    both = more_tokens(3), slower(4)
    world = warm().play(60, *both).send(Accept(agent=AGENT, rule="token_usage")).play(200, *both)
    assert [item.rule for item in world.firing[0].evidence if not item.is_over] == ["run_duration"]
    assert len(world.play(100, more_tokens(3)).pages) == 1
    assert world.firing == []


def test_accepting_one_rule_does_not_blind_the_others():
    world = warm().play(12, more_tokens(3)).send(Accept(agent=AGENT, rule="token_usage"))
    assert [alert.rule for alert in world.play(20, more_tokens(3), STORM).pages] == ["token_usage", "retry_storm"]


def test_accepting_one_of_two_rules_on_a_detector_settles_both():
    world = warm("name: mine, detector: token_usage").play(60, more_tokens(3))
    assert world.send(Accept(agent=AGENT, rule="mine")).play(100, more_tokens(3)).firing == []


def test_accepting_a_runaway_run_keeps_the_baselines():
    world = warm()
    world.send(OpenRun(agent=AGENT, trace_id="a" * 32, started=0, at=world.now, tool="t", repeats=50, tool_calls=50))
    world.send(Accept(agent=AGENT))
    assert world.resolutions == ["accepted"]
    assert world.rule("tool_calls").state == "watching"


def test_a_rule_accepts_by_itself_after_the_stated_time():
    world = warm("name: token_usage, accept_after: 2h").play(100, more_tokens(3))
    assert len(world.firing) == 1
    world.play(250, more_tokens(3))
    assert (len(world.pages), world.resolutions) == (1, ["accepted"])


def test_accept_after_gives_each_change_its_own_time():
    world = warm(NO_SILENCE).play(23, on_model("large-2026-02"), every=HOUR)
    world.play(3, on_model("large-2026-03"), every=HOUR)
    assert [item.subject for item in world.firing[0].evidence if not item.is_over] == ["large-2026-03"]


def test_accept_after_waits_while_a_rule_without_it_fires_on_the_same_signal():
    world = warm("name: token_usage, accept_after: 1h", "name: mine, detector: token_usage")
    world.play(300, more_tokens(3))
    assert world.rule("mine").state == "firing"
    assert [event.status for event in world.events if event.status != "updated"] == ["firing"]


def test_reset_resolves_and_learns_again():
    world = warm().play(40, more_tokens(3)).send(Reset(agent=AGENT))
    assert world.resolutions == ["reset"]
    assert world.rule("token_usage").state == "learning"
    assert world.play(150, more_tokens(3)).firing == []


def test_resetting_one_task_type_keeps_the_others():
    world = warm().play(60, only("refund", more_tokens(3))).send(Reset(agent=AGENT, task_type="refund"))
    assert world.resolutions == ["reset"]
    assert task_types(world)["refund"] == 0 < task_types(world)["faq"]
    assert world.play(150, only("refund", more_tokens(3))).firing == []


def test_orders_for_an_unknown_agent_create_nothing():
    assert World().send(Accept(agent=AGENT)).send(Reset(agent=AGENT)).judge.keys() == []


def test_a_seeded_install_pages_without_warm_up_and_is_not_silent_before_its_first_run():
    world = World(start=MONDAY + DAY).send(ImportBaseline(agent=AGENT, state=warm().judge.export_agent(AGENT)))
    assert world.wait(DAY).events == []
    assert len(world.play(20, STORM).pages) == 1


def test_a_damaged_import_is_counted_and_changes_nothing():
    world = warm().send(ImportBaseline(agent=AGENT, state=b"nonsense"))
    assert world.judge.counters["bad_imports"] == 1
    assert world.rule("tool_calls").state == "watching"


def test_an_idle_task_type_is_evicted():
    world = warm(NO_SILENCE).play(36, changed(task_type="faq"), every=DAY)
    assert list(task_types(world)) == ["faq"]
    assert world.judge.counters["task_types_evicted"] == 1


def test_an_idle_agent_is_evicted():
    assert warm(NO_SILENCE).wait(36 * DAY).judge.keys() == []


def test_an_alert_expires_when_no_run_is_left_that_could_end_it():
    world = warm(NO_SILENCE).play(60, only("refund", STORM))
    world.task_types = ("faq",)
    assert world.play(15, every=DAY).resolutions == ["expired"]


def test_an_alert_expires_when_runs_stop_carrying_its_signal():
    world = warm(NO_SILENCE).play(40, more_tokens(3))
    assert world.play(15, changed(input_tokens=None, output_tokens=None), every=DAY).resolutions == ["expired"]
