import dataclasses
import json
import math
from contextlib import nullcontext
from functools import cache
from pathlib import Path

import pytest
from msgspec.structs import replace

from spanwatch.pipeline.history.blocks import Unwritten
from spanwatch.pipeline.judging.inputs import Accept
from spanwatch.rules.loader import TEST_SUFFIXES, load_rules
from spanwatch.rules.model import RuleSet
from spanwatch.runtime.replay.player import Player
from spanwatch.tools.backtest.backtest import Backtest
from spanwatch.tools.backtest.changes import changed_rules, judge_alike
from spanwatch.tools.backtest.playing import play
from spanwatch.tools.backtest.reported import ReportedAlert
from spanwatch.tools.reports.backtest_text import describe_backtest
from spanwatch_detectors.facts import AgentKey, LateOutcome, Outcome
from tests.support.judging import AGENT, HOUR, STORM, World, more_tokens, rules_of
from tests.support.programs import ROOT
from tests.tools.backtest.conftest import TWO_POLICIES

RULE_FILES = [file for file in (ROOT / "rules").rglob("*.yaml") if not file.name.endswith(TEST_SUFFIXES)]
ONLY_STORMS = "name: storms, detector: retry_storm"


def own_rules(*rules, **sections):
    return rules_of(*rules, defaults="false", **sections)


@cache
def stormy():
    """A storm of 15 minutes and a later one of 60."""
    return World(ONLY_STORMS, defaults="false").play(100).play(15, STORM).play(80).play(60, STORM).play(60)


def reported(world, **fields):
    return [dataclasses.replace(ReportedAlert.of(alert), **fields) for alert in world.judge.alerts()]


@cache
def brief():
    """One storm, for tests that need no more."""
    return World(ONLY_STORMS, defaults="false").play(60).play(10, STORM)


@pytest.fixture
def backtest(keep):
    def run(new, world=None, since=-math.inf, pause=0.0, **fields):
        world = world or stormy()
        kept = keep(world.runs, world.now, pause)
        result = Backtest(kept, world.rules, new, reported(world, **fields), since).run()
        return result, "\n".join(describe_backtest(result, kept, since))

    return run


def counting(backtest):
    """Its result, and how many events it judged."""
    judged = []
    return backtest.run(lambda task, events: nullcontext(judged.append)), sum(judged)


def kinds(result):
    return [each.kind for each in result.comparison.differences]


@pytest.mark.parametrize("file", RULE_FILES, ids=lambda file: file.name)
def test_rules_survive_being_told_to_a_backtest(file: Path):
    rules = load_rules(file)
    assert RuleSet.model_validate(rules.as_file()).model_dump() == rules.model_dump() | {"defaults": False}
    assert RuleSet.model_validate(json.loads(json.dumps(rules.as_file()))).checksum() == rules.checksum()


def test_every_kind_of_value_survives_it_and_so_does_what_an_override_leaves_unset():
    rules = rules_of(
        "name: tool_calls, for: 1500ms, min_change: 175%, threshold: {of: p95, over: 1h, above: 3}",
        overrides="[{match: {agent: support}, min_change: 7%}]",
        maintenance="[{from: 2027-01-09T22:00:00+01:00, until: 2027-01-10T02:00:00.5Z}]",
    )
    again = RuleSet.model_validate(rules.as_file())
    assert judge_alike(rules, again, AGENT)
    assert again.overrides[0].settings == {"min_change": 0.07}


def test_a_longer_for_removes_the_short_storm_and_delays_the_long_one(backtest):
    result, text = backtest(own_rules(ONLY_STORMS + ", for: 50m"), is_real=True)
    assert kinds(result) == ["removed", "delayed"]
    assert [alert.id for alert in result.lost] == [stormy().pages[0].id]
    assert (result.added_pages, result.unchecked) == (0, [])
    assert "Judged 315 kept runs of 1 agent" in text
    assert f"alert {stormy().pages[0].id} (storms on support (production)" in text


def test_an_alert_that_no_longer_pages_is_lost_and_one_that_another_rule_raises_is_not(backtest):
    assert len(backtest(own_rules(ONLY_STORMS + ", severity: info"), brief(), is_real=True)[0].lost) == 1
    calls = "name: calls, detector: tool_calls, threshold: {runs: 10, above: %s}"
    assert backtest(own_rules(calls % 3.5), brief(), is_real=True)[0].lost == []
    # This rule has fired all along, and so tells nobody of the storm.
    assert len(backtest(own_rules(calls % 1), brief(), is_real=True)[0].lost) == 1
    assert backtest(own_rules(ONLY_STORMS + ", severity: info"), brief())[0].lost == []


def test_an_alert_that_fires_after_an_incident_is_over_does_not_keep_it(backtest, monkeypatch):
    def backdated(*arguments):
        played = play(*arguments)
        played.events[:] = [replace(event, alert=replace(event.alert, since=0.0)) for event in played.events]
        return played

    monkeypatch.setattr("spanwatch.tools.backtest.backtest.play", backdated)
    world = World(TWO_POLICIES[0], defaults="false", task_types=("refund",)).play(1).wait(3 * HOUR)
    world.task_types = ("faq",)
    world.play(1)
    later = "name: refunds, detector: policy, labels: {team: money}, policy: {forbidden_tools: [search]}"
    assert len(backtest(own_rules(later), world, is_real=True)[0].lost) == 1


def test_the_alert_of_one_policy_does_not_stand_in_for_that_of_another(backtest):
    world = World(*TWO_POLICIES, defaults="false").play(12)
    assert [alert.rule for alert in backtest(own_rules(TWO_POLICIES[1]), world, is_real=True)[0].lost] == ["refunds"]
    assert backtest(own_rules(*TWO_POLICIES), world, is_real=True)[0].lost == []


def test_the_gates_follow_maintenance_windows(backtest):
    window = "[{from: 2026-01-05T00:%s:00Z, until: 2026-01-06T00:00:00Z}]"
    covered = World(TWO_POLICIES[0], defaults="false", maintenance=window % "00").play(12)
    assert backtest(own_rules(TWO_POLICIES[0]), covered)[0].added_pages == 1
    result, _ = backtest(covered.rules, covered, is_real=True)
    assert (result.lost, len(result.unchecked)) == ([], 1)
    # This alert has paged by the time that the window opens, although it ends within it.
    result, _ = backtest(own_rules(*TWO_POLICIES, maintenance=window % "30"), covered, pause=5 * HOUR)
    assert ({event.alert.muted for event in result.events}, result.added_pages) == ({False, True}, 2)


def test_a_changed_rule_that_is_still_learning_at_the_end_is_not_tested(backtest):
    result, text = backtest(own_rules(ONLY_STORMS + ", for: 5m"), World(ONLY_STORMS, defaults="false").play(8))
    assert "The rule storms cannot be tested: it is still learning" in text
    assert [each.is_changed for each in result.untested] == [True]


def test_only_alerts_that_would_wake_someone_count_as_added_pages(backtest):
    slow = "name: slow, detector: run_duration, labels: {team: other}, threshold: {above: 1}"
    assert backtest(own_rules(ONLY_STORMS, slow), brief())[0].added_pages == 1
    assert backtest(own_rules(ONLY_STORMS, slow + ", mode: shadow"), brief())[0].added_pages == 0


def test_runs_before_the_period_are_learnt_from_and_their_alerts_left_out(backtest):
    whole, text = backtest(stormy().rules)
    assert 0 < whole.warm_up.runs < 50
    assert f"Warm-up took {whole.warm_up.runs} runs" in text
    late, text = backtest(stormy().rules, since=stormy().runs[190].ended)
    assert (whole.comparison.unchanged, late.comparison.unchanged) == (2, 1)
    assert "Judged 125 kept runs" in text
    assert "None of the period went on warm-up" in text


def test_an_acknowledged_alert_within_the_warm_up_is_said_to_be_unchecked(backtest):
    world = World(ONLY_STORMS, defaults="false").play(100).play(10, STORM)
    del world.runs[:100]
    result, text = backtest(world.rules, world, is_real=True)
    assert (len(result.unchecked), result.lost) == (1, [])
    assert "cannot be checked" in text
    assert "Still learning at the end" in text


@pytest.mark.parametrize(
    ("rule", "sections", "expected"),
    [
        ("name: few, detector: hits", {"signals": "[{name: hits, attribute: app.hits}]"}, "the attribute app.hits"),
        ("name: ups, detector: up", {"signals": "[{name: up, attribute: route, equals: up}]"}, "the attribute route"),
        ("name: apart, detector: tool_calls, split_by: tenant", {}, "the attribute tenant"),
        ("name: cap, detector: policy, policy: {arguments: {argument: amount, max: 5}}", {}, "the argument amount"),
        ("name: cold, detector: cache_misses", {}, "The rule cold cannot be tested: the kept runs have no"),
        ("name: calls, detector: tool_calls", {"tools": "[{match: get_*, scope: read}]"}, "The change to `tools`"),
    ],
)
def test_a_change_whose_input_was_not_kept_is_named(backtest, rule, sections, expected):
    world = World(ONLY_STORMS, defaults="false").play(40)
    result, text = backtest(own_rules(ONLY_STORMS, rule, **sections), world)
    assert expected in text
    assert [each.is_changed for each in result.untested] == [True]


def test_an_input_that_was_read_only_lately_is_tested_from_then_on(backtest):
    world = (
        World(ONLY_STORMS, defaults="false").play(30).play(30, lambda run, rng: replace(run, splits={"tenant": "a"}))
    )
    _, text = backtest(own_rules(ONLY_STORMS + ", split_by: tenant"), world)
    assert "no kept run before 2026-01-05 00:31 UTC holds the attribute tenant" in text


def test_what_was_accepted_is_accepted_again_so_that_it_hides_no_later_alert(backtest):
    world = World("name: tokens, detector: token_usage", defaults="false").play(100).play(40, more_tokens(3)).wait(30)
    world.send(Accept(agent=AGENT)).play(60, more_tokens(3)).play(40, more_tokens(9))
    result, _ = backtest(world.rules, world)
    assert [event.alert.resolution for event in result.events if event.status != "updated"] == [None, "accepted", None]


def test_a_silence_that_lasts_until_now_is_found(backtest):
    world = World("name: quiet, detector: silence", defaults="false").play(200)
    assert backtest(world.rules, world)[0].events == []
    assert [event.alert.rule for event in backtest(world.rules, world, pause=5 * HOUR)[0].events] == ["quiet"]


def test_only_the_agents_that_a_change_concerns_are_judged_twice(keep):
    world, other = stormy(), AgentKey("billing")
    kept = keep([*world.runs, *(replace(run, agent=other) for run in world.runs)], world.now)
    new = own_rules(ONLY_STORMS, overrides="[{match: {agent: billing}, for: 50m}]")
    assert [changed_rules(world.rules, new, agent) for agent in (AGENT, other)] == [set(), {"storms"}]
    result, judged = counting(Backtest(kept, world.rules, new, []))
    assert judged == 3 * len(world.runs)
    assert (result.comparison.unchanged, kinds(result)) == (2, ["removed", "delayed"])


@pytest.mark.parametrize(
    ("change", "judged_under", "passes", "changes"),
    [
        ("min_step: 0.05", ONLY_STORMS, 1, []),
        ("min_step: 0.05", ONLY_STORMS + ", advice: older", 2, []),
        ("severity: critical", ONLY_STORMS, 2, ["changed", "changed"]),
        ("enabled: false", ONLY_STORMS, 2, ["removed", "removed"]),
    ],
)
def test_the_old_rules_are_spared_only_where_the_daemon_raised_the_same_alerts_under_them(
    keep, change, judged_under, passes, changes
):
    world = stormy()
    kept = keep(world.runs, world.now, judged_under=own_rules(judged_under))
    result, judged = counting(Backtest(kept, world.rules, own_rules(f"{ONLY_STORMS}, {change}"), reported(world)))
    assert (judged, kinds(result)) == (passes * len(world.runs), changes)


def test_runs_are_listed_once_and_in_order_with_the_outcomes_that_came_later(keep):
    runs, failure = stormy().runs[:5], Outcome(success=False)
    late = LateOutcome(agent=AGENT, task_type="faq", at=runs[4].ended, outcome=failure, trace_id=runs[1].trace_id)
    listed = list(keep([*reversed(runs), late, *runs, late], runs[4].ended).runs(rules_of()))
    assert listed == [runs[0], replace(runs[1], outcomes=(failure,)), *runs[2:]]


def test_a_late_outcome_that_bears_the_date_of_its_run_is_played_after_it(keep):
    run = brief().runs[0]
    late = LateOutcome(
        agent=AGENT, task_type="faq", at=run.ended, outcome=Outcome(success=False), trace_id=run.trace_id
    )
    moments = keep([run, late], run.ended, pause=HOUR).moments(rules_of(), [AGENT])
    assert [events for _, events in moments] == [[run], [late], []]


def test_a_run_dated_years_ahead_does_not_stretch_the_period_and_a_crash_does_not_double_it(keep):
    *runs, ahead = *brief().runs[:5], replace(brief().runs[0], ended=4e9)
    kept, again = keep([*runs, ahead], runs[4].ended), Unwritten([ahead])
    assert kept.last == runs[4].ended
    again.seal(runs[4].ended + HOUR)
    kept.add(*again.blocks)
    assert kept.counts.total() == 6


def test_alerts_of_the_same_instant_come_in_replays_order(keep):
    world, agents = brief(), [AgentKey("travel"), AgentKey("helpdesk")]
    rounds = [[replace(run, agent=agent) for agent in agents] for run in world.runs]
    kept = keep([run for runs in rounds for run in runs], world.now)
    backtested = play(kept, world.rules, agents).events
    assert {event.alert.agent for event in backtested} == set(agents)
    for order in (list, lambda runs: runs[::-1]):
        player = Player(world.rules, kept.settings)
        events = [event for runs in rounds for event in player.add(order(runs), runs[0].ended + 11)] + player.end()
        assert events == backtested
