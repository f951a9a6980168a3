"""What `overrides` do to the judging of runs, and what adding one keeps."""

import pytest

from tests.support.judging import STORM, World, changed, more_tokens, on_model, only, slower, warm


def overridden(*overrides, rules=(), world=None):
    return (world or warm(*rules)).reload(*rules, overrides=f"[{', '.join(f'{{{each}}}' for each in overrides)}]")


def test_a_label_reaches_every_rule_of_the_agents_that_match():
    world = overridden("match: {agent: sup*}, labels: {team: help}", "match: {agent: pay}, labels: {team: pay}")
    world.play(30, more_tokens(3))
    assert [alert.labels["team"] for alert in world.pages] == ["help"]


def test_later_overrides_win_and_labels_add_up():
    world = overridden(
        "match: {task_type: '[rf]*'}, severity: info, labels: {team: a, tier: one}",
        "match: {environment: production}, severity: critical, labels: {team: b}",
    )
    (alert,) = world.play(30, more_tokens(3)).pages
    assert (alert.severity, alert.labels["team"], alert.labels["tier"]) == ("critical", "b", "one")


def test_info_silences_even_a_rule_that_is_critical_after_a_deploy():
    world = overridden("severity: info", rules=["name: token_usage, severity_after_deploy: critical"])
    world.play(40, more_tokens(3), changed(version="2.0"))
    assert world.pages == []
    assert "token_usage" in {alert.detector for alert in world.notes}


@pytest.mark.parametrize("key", ["min_change: 400%", "min_step: 20000", "enabled: false", "mode: shadow", "for: 1d"])
def test_an_override_for_one_task_type_leaves_the_others_under_watch(key):
    world = overridden(f"match: {{task_type: faq}}, rules: token_usage, {key}")
    assert world.play(60, only("faq", more_tokens(3))).pages == []
    (alert,) = world.play(60, more_tokens(3)).pages
    assert alert.task_types == ("refund",)


def test_a_note_on_most_of_the_runs_does_not_hide_a_fault_in_the_rest():
    world = World(task_types=("faq",) * 4 + ("refund",), overrides="[{match: {task_type: faq}, severity: info}]")
    world.play(200).play(60, only("faq", more_tokens(3)))
    assert (len(world.notes), world.pages) == (1, [])
    assert [alert.task_types for alert in world.play(100, more_tokens(3)).pages] == [("refund",)]
    assert len(world.restart().play(150, only("refund", more_tokens(3))).judge.firing()) == 1
    assert len(world.firing) == 1


def test_an_override_can_enable_a_rule_for_one_task_type():
    world = overridden("match: {task_type: faq}, enabled: true", rules=["name: token_usage, enabled: false"])
    assert world.rule("token_usage").state == "watching"
    assert [alert.task_types for alert in world.play(60, more_tokens(3)).pages] == [("faq",)]


def test_a_rule_that_fires_on_one_run_takes_the_overrides_of_that_run():
    world = overridden("match: {task_type: refund}, labels: {team: pay}")
    world.task_types = ("refund",)
    assert world.play(30, on_model("large-2026-06")).pages[0].labels["team"] == "pay"


@pytest.mark.parametrize(
    "override",
    [
        "labels: {team: help}",
        "severity: info",
        "match: {task_type: faq}, labels: {team: help}",
        "match: {task_type: refund}, for: 5m, min_change: 40%",
        "match: {task_type: faq}, enabled: false",
        "match: {task_type: refund}, enabled: false",
    ],
)
def test_adding_an_override_keeps_the_baseline_and_the_firing_alert(override):
    world = warm().play(40, more_tokens(3))
    (alert,) = world.firing
    overridden(override, world=world)
    assert world.rule("tool_calls").state == "watching"
    world.play(60, more_tokens(3)).restart().play(10, more_tokens(3))
    assert ([each.id for each in world.pages], world.resolutions) == ([alert.id], [])
    assert world.play(200).firing == []


def test_more_of_a_firing_fault_does_not_page_again_for_a_new_label():
    policy = "name: no-search, detector: policy, policy: {forbidden_tools: search}"
    world = warm(policy).play(10)
    overridden("labels: {team: help}", rules=[policy], world=world).play(10)
    assert (len(world.pages), world.resolutions) == (1, [])


def test_a_floor_holds_where_the_baseline_is_zero():
    assert warm("name: retry_storm, min_change: 10000%").play(40, STORM).pages[0].rule == "retry_storm"
    assert "retry_storm" not in warm("name: retry_storm, min_step: 2").play(40, STORM).pages[0].detectors


def test_a_floor_above_a_firing_shift_resolves_it():
    world = warm().play(40, slower(3)).reload("name: run_duration, min_step: 60")
    assert world.resolutions == ["rule_removed"]
