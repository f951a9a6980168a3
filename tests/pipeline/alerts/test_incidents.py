"""One incident is one alert, which says what moved and later resolves."""

import pytest
from msgspec.structs import replace

from spanwatch.pipeline.alerts import wording
from spanwatch_detectors.facts import AgentKey, ErrorKind
from spanwatch_detectors.stats import thresholds
from tests.support.judging import (
    DAY,
    HOUR,
    STORM,
    World,
    changed,
    failing,
    more_tokens,
    on_model,
    only,
    slower,
    sometimes,
    warm,
)

DENIED = failing(ErrorKind.PERMISSION)


def test_a_healthy_agent_raises_nothing():
    assert warm().play(500).events == []


def test_a_fault_fires_once_and_resolves_once():
    world = warm().play(100, STORM).play(60)
    assert [event.status for event in world.events if event.status != "updated"] == ["firing", "resolved"]
    assert world.resolutions == ["recovered"]
    assert len({event.alert.id for event in world.events}) == 1
    assert world.play(200).firing == []


def test_an_alert_says_what_moved_from_what_to_what_since_when_and_where():
    world = warm()
    began = world.now
    world.play(60, only("refund", STORM))
    (alert,) = world.pages
    assert "per run rose from 0 to 1 in refund since 2026-01-05 02:3" in alert.headline
    assert "All are in get_order." in alert.headline
    assert alert.task_types == ("refund",)
    assert began <= alert.since <= alert.fired_at
    assert alert.trace_ids and set(alert.trace_ids) <= {run.trace_id for run in world.runs if run.retries}


def test_an_intermittent_fault_does_not_flap():
    world = warm().play(600, sometimes(0.25, STORM))
    assert len(world.pages) == 1
    assert world.resolutions == []


def test_one_wild_run_is_a_finding_and_no_page():
    world = warm().play(1, STORM, more_tokens(1000), slower(1000)).play(60)
    assert world.events == []
    assert "token_usage" in {finding.detector for finding in world.view.findings}


def test_an_outage_of_seconds_does_not_page_however_many_runs_it_hits():
    world = warm(runs=600).play(250, STORM, every=0.02).play(60)
    assert {(event.alert.rule, event.alert.severity) for event in world.events} == {("traffic", "info")}


def test_three_outages_of_seconds_in_a_busy_agent_do_not_add_up_to_a_page():
    world = warm(runs=600)
    for _ in range(3):
        world.play(10, STORM, every=0.5).play(20, every=4)
    assert world.pages == []


def test_a_shift_must_last_as_long_as_its_rule_says():
    world = warm("name: patient, detector: retry_storm, for: 1h", defaults="false")
    assert world.play(40, STORM).pages == []
    assert len(world.play(90, STORM).pages) == 1


@pytest.mark.parametrize("burst", [more_tokens(6), more_tokens(0.25), only("faq", more_tokens(8))])
def test_a_burst_that_is_over_within_for_is_not_learnt_and_its_end_does_not_page(burst):
    assert World().play(120, every=20).play(100, burst, every=0.5).restart().play(350, every=5).pages == []


def test_a_burst_does_not_page_once_it_is_over_although_its_evidence_lasts_as_long_as_for():
    world = warm("name: token_usage, for: 1h", runs=400).play(50, more_tokens(3)).play(14)
    assert world.play(2, more_tokens(1.3)).play(100).pages == []


def test_bursts_that_keep_coming_are_learnt():
    world = World().play(200, every=10)
    for _ in range(12):
        world.play(15, more_tokens(6), every=4).play(40, every=15)
    assert len(world.pages) <= 1


def test_a_shift_below_min_change_does_not_page():
    assert warm("name: token_usage, min_change: 300%").play(150, more_tokens(2)).pages == []


def test_detectors_that_move_together_are_one_page_led_by_the_cause():
    world = warm().play(60, DENIED, more_tokens(3), slower(4))
    assert len(world.pages) == 1
    (alert,) = world.firing
    assert {"permission_denied", "token_usage", "run_duration"} <= set(alert.detectors)
    assert alert.headline.startswith("Denied tool calls")


def test_a_detector_that_is_found_later_updates_the_alert_and_keeps_its_labels():
    world = warm("name: permission_denied, for: 20m").play(40, more_tokens(3), DENIED)
    first, *later = world.events
    assert {event.status for event in later} == {"updated"}
    assert later[-1].alert.labels == first.alert.labels
    assert later[-1].alert.headline.startswith("Denied tool calls")


def test_a_more_severe_rule_pages_again_and_replaces_the_alert():
    world = warm("name: permission_denied, severity: critical, for: 20m").play(40, more_tokens(3), DENIED)
    assert [alert.severity for alert in world.pages] == ["warning", "critical"]
    assert world.resolutions == ["escalated"]
    assert "token_usage" in world.firing[0].detectors


@pytest.mark.parametrize("keys", ["severity: critical", "labels: {team: identity}"])
def test_a_rule_that_would_page_again_needs_the_full_evidence(keys):
    world = warm(f"name: permission_denied, {keys}").play(30, more_tokens(3)).play(30, more_tokens(3), DENIED)
    _, second = (next(item for item in alert.evidence if item.rule == alert.rule) for alert in world.pages)
    assert second.threshold == pytest.approx(thresholds.least(world.rule("token_usage").threshold), abs=0.1)


def test_a_rule_with_labels_of_its_own_is_not_lost_in_an_alert_without_them():
    world = warm("name: permission_denied, labels: {team: identity}")
    world.play(30, more_tokens(3)).play(30, more_tokens(3), DENIED)
    assert [alert.labels.get("team") for alert in world.pages] == [None, "identity"]


def test_an_alert_lasts_until_its_last_part_recovers():
    world = warm().play(40, more_tokens(3), slower(4)).play(80, slower(4))
    assert world.resolutions == []
    assert "Now over: tokens per run" in world.firing[0].summary
    assert world.play(80).resolutions == ["recovered"]


def test_another_fault_days_into_an_incident_pages_by_itself():
    world = warm().play(150, more_tokens(3), every=HOUR / 4).play(30, more_tokens(3), slower(4))
    assert [alert.rule for alert in world.pages] == ["token_usage", "run_duration"]


def test_a_side_effect_that_returns_days_into_an_incident_does_not_page():
    world = warm().play(30, STORM, slower(4)).play(150, STORM, every=HOUR / 4)
    assert "Now over: run duration" in world.firing[0].summary
    (alert,) = world.play(40, STORM, slower(10)).firing
    assert (len(world.pages), "Now over: run duration" in alert.summary) == (1, False)


@pytest.mark.parametrize(
    ("earlier", "later", "rule"),
    [
        (failing(hidden=True), failing(hidden=True), "hidden_tool_error"),
        (only("faq", slower(4)), only("refund", slower(4)), "run_duration"),
    ],
    ids=["a fault of its own", "another task type"],
)
def test_what_returns_days_into_an_incident_pages_unless_its_cause_explains_it(earlier, later, rule):
    cause = only("faq", DENIED)
    world = warm().play(40, cause, earlier).play(150, cause, every=HOUR / 4)
    assert len(world.pages) == 1
    assert [alert.rule for alert in world.play(40, cause, later).pages[1:]] == [rule]


def test_a_cause_that_returns_days_into_an_incident_pages():
    world = warm().play(30, slower(4), DENIED).play(150, slower(4), every=HOUR / 4)
    world.play(30, slower(4), DENIED)
    first, second = world.pages
    assert (first.rule, second.rule) == ("permission_denied", "permission_denied")
    assert first.labels != second.labels


def test_a_fault_that_returns_is_a_new_alert():
    world = warm().play(30, STORM).play(100).play(30, STORM)
    assert len({alert.id for alert in world.pages}) == 2


def test_one_outage_has_the_same_cause_label_in_every_agent():
    world, agents = World(task_types=("refund",)), [changed(agent=AgentKey(name)) for name in "ab"]
    for agent in agents:
        world.play(80, agent)
    for agent in agents:
        world.play(20, agent, STORM)
    assert [(alert.labels["agent"], alert.labels["cause"]) for alert in world.pages] == [
        ("a", "get_order"),
        ("b", "get_order"),
    ]


def test_the_alert_names_the_sub_agent_that_makes_the_failing_calls():
    (alert,) = warm().play(30, only("refund", failing(sub_agent="clerk"))).pages
    assert "called by the sub-agent clerk" in alert.headline


def test_an_alert_lists_the_model_change_that_came_before_it():
    world = warm("name: model_change, severity: info").play(40, on_model("large-2026-02"), more_tokens(3))
    assert "A model change preceded this" in world.pages[0].summary
    assert [(change.old, change.new) for change in world.pages[0].changes] == [("large-2026-01", "large-2026-02")]


def test_a_change_of_days_ago_is_not_listed():
    world = warm().play(1, changed(version="2.0")).play(200, changed(version="2.0"), every=DAY / 100)
    assert world.play(30, changed(version="2.0"), STORM).pages[0].changes == ()


def test_a_fault_that_spreads_over_task_types_is_one_piece_of_evidence():
    def logging_in(run, rng):
        return replace(run, calls=(replace(run.calls[0], tool="login", scope="login"), *run.calls))

    world = warm("name: retry_storm, for: 20m", usual=[logging_in], task_types=("refund", "faq", "booking"))
    world.play(60, logging_in, only("refund", STORM)).play(90, logging_in, STORM)
    (evidence,) = [item for item in world.firing[0].evidence if item.rule == "retry_storm"]
    assert set(evidence.task_types) == {"refund", "faq", "booking"}
    assert all(name in evidence.text for name in evidence.task_types)


def test_the_summary_of_a_wide_incident_stays_short():
    everything = (DENIED, STORM, failing(ErrorKind.OTHER), more_tokens(3), slower(4), on_model("large-2026-02"))
    (alert,) = warm("name: mine, detector: token_usage").play(40, *everything).firing
    assert len(alert.evidence) >= 7
    assert alert.summary.count("Also:") == 1
    assert len(alert.summary) < 500


@pytest.mark.parametrize(
    ("unit", "before", "now", "text"),
    [
        ("", 0.0, 1.2, "from 0 to 1.2"),
        ("", 0.0029, 1.2, "from almost 0 to 1.2"),
        ("", 0.0029, 0.0058, "from 0.0029 to 0.0058 (+100%)"),
        ("", 0.00002, 0.00004, "from 0.00002 to 0.00004 (+100%)"),
        ("share", 0.002, 0.4, "from under 1% to 40%"),
        ("s", 2.0, 5.0, "from 2 s to 5 s (+150%)"),
        ("", 1200.0, 2400.0, "from 1,200 to 2,400 (+100%)"),
    ],
)
def test_figures_read_as_a_person_would_say_them(unit, before, now, text):
    assert wording.movement("it", unit, before, now, rose=True) == f"It rose {text}"


def test_a_fault_that_eases_without_ending_stays_one_alert():
    world = warm().play(40, STORM).play(160, sometimes(0.25, STORM))
    assert (len(world.pages), world.resolutions) == (1, [])


def test_receivers_hear_when_part_of_an_incident_recovers():
    world = warm().play(40, STORM, slower(10)).play(60, slower(10))
    [alert] = world.view.firing
    told = world.events[-1].alert
    assert {item.rule for item in told.evidence if item.recovered} == {i.rule for i in alert.evidence if i.recovered}
    assert "Now over: " in told.summary
