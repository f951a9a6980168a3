import pytest

from spanwatch.pipeline.alerts.suggestion import as_yaml
from spanwatch.tools.backtest.playing import play
from spanwatch.tools.backtest.reported import ReportedAlert
from spanwatch.tools.backtest.search import NotRaisedAgain, Search
from spanwatch.tools.reports.backtest_text import describe_change
from tests.support.judging import AGENT, STORM, World, more_tokens, on_model, only
from tests.support.rules import parse_rules
from tests.tools.backtest.conftest import TWO_POLICIES

TOKENS = "name: tokens, detector: token_usage"


def world_with(rule):
    world = World(rule, defaults="false")
    world.text = f"defaults: false\nrules: [{{{rule}}}]"
    return world.play(80)


@pytest.fixture
def search(keep):
    """Searches for the first page. Gives the change, and the pages under the rule file that it prints."""

    def run(world):
        kept = keep(world.runs, world.now)
        alerts = sorted(map(ReportedAlert.of, world.judge.alerts()), key=lambda alert: alert.fired_at)
        change = Search(kept, world.rules, alerts[0], alerts).best()
        tuned = parse_rules(f"{as_yaml(change.overrides)}{world.text}")
        return change, [alert for alert in play(kept, tuned, [AGENT]).alerts if not alert.shadow], kept

    return run


def test_a_small_shift_is_removed_by_a_size_just_above_it_and_the_large_one_stays(search):
    world = world_with(TOKENS).play(100, more_tokens(1.6)).play(60).play(30, more_tokens(4))
    change, [left], kept = search(world)
    assert [each["min_change"] for each in change.overrides] == ["60%"]
    assert left.since > world.runs[230].ended
    assert "removes the false alarm and keeps 1 other alert" in describe_change(change, kept)


def test_a_short_burst_that_is_as_large_as_the_real_incident_is_removed_by_for(search):
    world = world_with("name: storms, detector: retry_storm").play(8, STORM).play(80).play(45, STORM)
    change, [left], _ = search(world)
    assert [sorted(each) for each in change.overrides] == [["for", "match", "rules"]]
    assert left.since > world.runs[160].ended
    assert 0 < change.delay <= 30 * 60


def test_a_threshold_is_moved_no_further_than_it_must(search):
    world = world_with(TOKENS + ", threshold: {runs: 10, above: 5000}").play(70, more_tokens(2)).play(30)
    change, [_], _ = search(world.play(20, more_tokens(5)))
    highest = max(sum(run.tokens for run in world.runs[start : start + 10]) / 10 for start in range(150))
    assert highest <= change.overrides[0]["threshold"]["above"] < 1.1 * highest


def test_the_change_is_narrowed_to_the_task_type_where_that_alone_keeps_the_other_alert(search):
    world = world_with(TOKENS).play(50, only("faq", more_tokens(3))).play(70)
    change, [left], _ = search(world.play(40, only("refund", more_tokens(2.5))))
    assert (change.overrides[0]["match"]["task_type"], left.task_types) == (["faq"], ("refund",))


def test_where_every_change_loses_the_other_alert_it_says_so(search):
    world = world_with(TOKENS).play(30, more_tokens(4)).play(50).play(15, more_tokens(2))
    change, left, kept = search(world)
    assert (change.harm, left) == (1, [])
    assert "no change was found that keeps the other alerts" in describe_change(change, kept)


def test_a_rule_without_a_size_is_put_in_shadow(search):
    change, left, _ = search(world_with("name: swaps, detector: model_change").play(20, on_model("large-2026-02")))
    assert (change.overrides[0]["mode"], left) == ("shadow", [])


def test_a_policy_that_fired_at_the_same_time_is_no_part_of_the_false_alarm(keep):
    world = World(*TWO_POLICIES, defaults="false").play(12)
    alerts = {alert.rule: ReportedAlert.of(alert) for alert in world.judge.alerts()}
    change = Search(keep(world.runs, world.now), world.rules, alerts["refunds"], list(alerts.values())).best()
    assert ([each["rules"] for each in change.overrides], change.kept, change.harm) == ([["refunds"]], 1, 0)


def test_the_critical_alert_that_a_false_alarm_escalated_into_is_kept(keep):
    limit = "name: %s, detector: token_usage, severity: %s, threshold: {runs: 5, above: %d}"
    world = World(limit % ("high", "warning", 6000), limit % ("huge", "critical", 20000), defaults="false")
    world.play(10).play(10, more_tokens(3)).play(10, more_tokens(12))
    warning, critical = sorted(map(ReportedAlert.of, world.judge.alerts()), key=lambda alert: alert.fired_at)
    assert world.resolutions == ["escalated"]
    change = Search(keep(world.runs, world.now), world.rules, warning, [warning, critical]).best()
    assert ([each["rules"] for each in change.overrides], change.kept, change.harm) == ([["high"]], 1, 0)


def test_an_alert_that_the_kept_runs_do_not_give_again_is_refused(search):
    world = world_with(TOKENS).play(20, more_tokens(4))
    del world.runs[:80]
    with pytest.raises(NotRaisedAgain):
        search(world)
