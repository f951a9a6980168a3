"""Thresholds over time, and thresholds on an agent that is too busy for every run to be tested."""

import pytest
from msgspec.structs import replace

from spanwatch.pipeline.judging.inputs import Accept
from spanwatch_detectors import parameters
from spanwatch_detectors.facts import Outcome, OutcomeSource
from tests.support.judging import AGENT, HOUR, MINUTE, World, changed, sometimes

BUDGET = "name: budget, detector: token_usage, threshold: {of: sum, over: 1h, above: 100000}"


def tokens(count):
    return changed(input_tokens=count, output_tokens=0)


def lasting(seconds):
    return lambda run, rng: replace(run, started=run.ended - seconds)


def alone(*rules, **sections):
    return World(*rules, defaults="false", **sections)


def test_a_budget_fires_with_the_run_that_passes_it_and_needs_no_warm_up():
    world = alone(BUDGET).play(10, tokens(10_000))
    assert (world.pages, world.rule("budget").state) == ([], "watching")
    (alert,) = world.play(1, tokens(10_000)).pages
    assert alert.headline.startswith("The sum of tokens over the last 1h was 110,000, above the limit of 100,000, in")
    assert (alert.evidence[0].current, alert.evidence[0].runs) == (110_000, 11)


@pytest.mark.parametrize("part", [{"paused": True}, {"cancelled": True}, {"complete": False}, {"small_talk": True}])
def test_a_budget_counts_runs_that_are_not_whole_tasks(part):
    assert alone(BUDGET).play(1, tokens(200_000), changed(**part)).pages


def test_steady_spending_just_under_a_budget_never_fires():
    assert alone(BUDGET).play(1000, tokens(277), every=10).pages == []


def test_an_alert_resolves_when_its_window_empties():
    world = alone(BUDGET).play(2, tokens(200_000)).wait(55 * MINUTE)
    assert len(world.firing) == 1
    assert world.wait(15 * MINUTE).resolutions == ["recovered"]


def test_a_firing_alert_follows_its_window_and_ends_with_its_worst_figure():
    world = alone(BUDGET).play(20, tokens(10_000))
    (evidence,) = world.firing[0].evidence
    assert (evidence.at_firing, evidence.current) == (110_000, 200_000)
    assert "was 200,000, above" in world.firing[0].headline
    assert world.play(55, tokens(0)).firing[0].evidence[0].current == 50_000
    assert world.firing[0].headline.endswith("it is 50,000.")
    assert (world.play(20, tokens(0)).resolutions, world.events[-1].alert.evidence[0].current) == (
        ["recovered"],
        200_000,
    )


def test_a_window_survives_a_restart_a_reload_and_a_new_baseline():
    world = alone(BUDGET).play(4, tokens(10_000)).restart().play(4, tokens(10_000))
    world.send(Accept(agent=AGENT, version="1.0")).reload(BUDGET.replace("100000", "95000"), defaults="false")
    assert world.play(1, tokens(10_000)).pages == []
    assert len(world.play(1, tokens(10_000)).restart().play(5, tokens(10_000)).pages) == 1
    assert world.resolutions == []


def test_an_accepted_budget_starts_again():
    world = alone(BUDGET).play(11, tokens(10_000)).send(Accept(agent=AGENT, rule="budget"))
    assert (len(world.play(10, tokens(10_000)).pages), world.resolutions) == (1, ["accepted"])
    assert len(world.play(1, tokens(10_000)).pages) == 2


@pytest.mark.parametrize(
    "rule", [f"{BUDGET}, enabled: false", f"{BUDGET}, mode: shadow", "name: budget, detector: token_usage"]
)
def test_a_reload_that_takes_the_threshold_away_resolves_its_alert(rule):
    assert alone(BUDGET).play(1, tokens(200_000)).reload(rule, defaults="false").resolutions == ["rule_removed"]


def test_the_owners_of_task_types_share_one_budget():
    world = alone(BUDGET, overrides="[{match: {task_type: faq}, labels: {team: docs}}]")
    assert len(world.play(11, tokens(10_000)).pages) == 1


def test_an_override_gives_a_task_type_a_budget_of_its_own():
    own = "[{match: {task_type: faq}, rules: budget, threshold: {of: sum, over: 1h, above: 5000}}]"
    (alert,) = alone(BUDGET, overrides=own).play(30, tokens(1000)).pages
    assert alert.task_types == ("faq",)


def test_each_tenant_has_its_own_budget():
    world = alone(f"{BUDGET}, split_by: tenant")
    for tenant, runs in (("a", 8), ("b", 11)):
        world.play(runs, tokens(10_000), changed(splits={"tenant": tenant}))
    assert [alert.labels["split"] for alert in world.pages] == ["tenant=b"]


@pytest.mark.parametrize(("slow", "fires"), [(0.02, False), (0.12, True)])
def test_a_percentile_overlooks_the_runs_beyond_it(slow, fires):
    world = alone("name: tail, detector: run_duration, threshold: {of: p95, over: 15m, above: 30, min_runs: 200}")
    world.play(600, lasting(30), sometimes(slow, lasting(90)), every=2)
    assert [alert.evidence[0].current for alert in world.pages] == [90] * fires


def test_one_slow_run_at_the_start_is_no_percentile_but_a_rare_agent_is_still_judged():
    rule = "name: tail, detector: run_duration, threshold: {of: p95, over: 15m, above: 30}"
    world = alone(rule).play(1, lasting(90))
    assert (world.pages, world.rule("tail").state) == ([], "learning")
    assert len(world.wait(HOUR).play(1, lasting(90)).pages) == 1


def test_for_waits_also_while_no_run_comes():
    world = alone(f"{BUDGET}, for: 10m").play(1, tokens(200_000)).wait(8 * MINUTE)
    assert world.pages == []
    assert len(world.wait(8 * MINUTE).pages) == 1


def test_a_lower_limit_on_a_sum_needs_a_whole_window_and_holds_when_runs_stop():
    world = alone("name: idle, detector: token_usage, threshold: {of: sum, over: 30m, below: 20000}")
    assert world.play(40, tokens(1000)).restart(after=HOUR).play(40, tokens(1000)).pages == []
    assert (len(world.wait(2 * HOUR).pages), world.resolutions) == (1, [])


def test_a_success_objective_counts_verdicts():
    def verdict(success):
        return changed(outcomes=(Outcome(OutcomeSource.STATE_CHECK, success),))

    world = alone("name: slo, detector: outcome, threshold: {over: 1h, above: 10%}").play(27, verdict(True))
    assert world.play(3, verdict(False)).pages == []
    assert "was 13%, above the limit of 10%" in world.play(1, verdict(False)).pages[0].headline


@pytest.mark.parametrize("threshold", ["{of: max, over: 5m, above: 60}", "{runs: 1, above: 60}"])
def test_a_threshold_sees_a_run_that_is_not_sampled(threshold):
    with parameters.using(parameters.Parameters(burst_runs=20)):
        world = alone(f"name: ceiling, detector: run_duration, threshold: {threshold}").play(60, every=0.001)
        skipped = world.judge.counters["runs_not_sampled"]
        world.play(1, lasting(61), every=0.001)
    assert world.judge.counters["runs_not_sampled"] == skipped + 1
    assert world.pages[0].trace_ids[0] == world.runs[-1].trace_id


def test_a_statistic_may_also_be_over_runs():
    world = alone("name: tail, detector: run_duration, threshold: {of: p90, runs: 20, above: 30}")
    assert world.play(20).play(2, lasting(90)).pages == []
    assert world.play(1, lasting(90)).pages[0].headline.startswith("The p90 of run duration reached 90 s")
