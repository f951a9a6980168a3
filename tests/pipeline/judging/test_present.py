"""An alert stays true while it fires."""

from functools import cache
from itertools import pairwise

import pytest
from msgspec.structs import replace

from spanwatch.edges.web import alert_page
from spanwatch.pipeline.judging import illustrations
from spanwatch_detectors.facts import Answer, ErrorKind, ModelCall, ModelError, ModelUse, OpenRun
from spanwatch_detectors.features.answer_style import form_of
from tests.support.faults import breaks, delays, on_tool
from tests.support.judging import AGENT, MINUTE, changed, more_tokens, on_model, slower, warm

FLAKY = breaks("get_order")


def once(run, rng):
    return replace(run, calls=tuple({call.tool: call for call in run.calls}.values()))


@cache
def worsened():
    world = warm(task_types=("refund",))
    onset = world.now
    for _ in range(12):
        world.play(1, once, FLAKY).play(4)
    return world.play(240, once, FLAKY), onset


def test_an_alert_gives_its_figure_at_firing_and_now():
    world, _ = worsened()
    [page], [alert] = world.pages, world.firing
    assert alert.lead.at_firing == page.lead.current < 0.6
    assert alert.lead.current == 1
    assert "rose from 0 to 1 " in alert.headline
    assert "When the rule fired it was 0." in alert.headline
    assert alert.labels == page.labels


def test_receivers_hear_of_a_new_figure_but_seldom():
    world, _ = worsened()
    assert world.events[-1].alert.lead.current > 0.65
    assert len(world.events) <= 5
    assert all(later.at - earlier.at >= 5 * MINUTE for earlier, later in pairwise(world.events))


def test_the_plot_keeps_the_onset_and_reaches_the_present():
    world, onset = worsened()
    [plot] = world.view.alert_details[world.firing[0].id].plots
    points = plot.level.points
    assert [value for at, value in points if at <= onset][-10:] == [0] * 10
    assert (points[-1], plot.level.current) == ((world.now, 1), 1)
    assert len(points) <= 150


def test_each_example_is_recent_and_has_a_healthy_run_beside_it():
    world, _ = worsened()
    [alert] = world.firing
    pairs = world.view.alert_details[alert.id].runs
    assert tuple(pair.bad.trace_id for pair in pairs) == alert.trace_ids
    assert set(alert.trace_ids) <= {run.trace_id for run in world.view.examples}
    for pair in pairs:
        assert pair.bad.tool_errors and pair.bad.ended > world.now - 60 * MINUTE
        assert (pair.healthy.task_type, pair.healthy.tool_errors) == ("refund", 0)
        assert pair.healthy.ended < alert.since


def test_a_tool_that_has_recovered_is_no_longer_blamed():
    world = warm().play(20, FLAKY, breaks("issue_refund"))
    assert world.pages[0].lead.subject == "get_order"
    [alert] = world.play(60, breaks("issue_refund")).firing
    assert (alert.lead.subject, alert.dependency) == ("issue_refund", "issue_refund (transient error)")
    assert "get_order" not in alert.headline


def test_the_advice_is_that_of_the_headline():
    world = warm().play(20, breaks("get_order", ErrorKind.PERMISSION), more_tokens(3))
    assert "credential" in world.firing[0].advice
    [alert] = world.play(60, more_tokens(3)).firing
    assert alert.headline.startswith("Tokens per run")
    assert ("longer prompt" in alert.advice, alert.dependency) == (True, None)


def test_an_alert_says_that_its_figure_is_back_before_its_end_is_proved():
    world = warm(task_types=("refund",)).play(20, once, FLAKY).play(14)
    assert world.firing[0].headline.endswith("In the latest runs it is 0.")
    assert "rose from 0 to 1 " in world.play(20).events[-1].alert.headline
    assert world.resolutions == ["recovered"]


def test_a_lull_in_a_sparse_fault_is_not_given_as_its_end():
    world = warm().play(4, changed(failed=True)).play(11)
    assert 0.2 < world.firing[0].lead.current < 0.4 and "latest runs it is 0" not in world.firing[0].headline


def test_a_lull_before_the_end_of_a_fault_does_not_put_off_its_recovery():
    world = warm()
    for run in range(40):
        world.play(1, changed(failed=run in (0, 2, 4, 5, 7, 9, 11, 12, 21, 23, 35, 37)))
    assert world.play(100).resolutions == ["recovered"]


@pytest.mark.parametrize("has_excerpts", [True, False])
def test_changed_answers_are_shown_side_by_side(has_excerpts):
    def answering(text):
        return changed(answer=Answer(form_of(text), text if has_excerpts else None))

    old, new = "Your refund is on its way to you.", "## Status\n- **Refund**: issued!\n- Need more? Ask."
    [alert] = warm(usual=[answering(old)], runs=60).play(25, answering(new)).firing
    assert "use the word" not in alert.summary
    if has_excerpts:
        assert (alert.lead.answers.earlier, alert.lead.answers.recent) == (old, new)
        assert old in alert.summary and new in alert.summary
    else:
        assert alert.lead.answers is None


RATE_LIMITED = changed(
    llm_errors=1,
    models=(ModelUse("large", "large-2026-01", provider="acme"),),
    model_calls=(ModelCall("large", error=ModelError.RATE_LIMIT, provider="acme"),),
)


@pytest.mark.parametrize(
    ("fault", "dependency"),
    [
        (breaks("get_order", dependency="orders.internal"), "orders.internal"),
        (breaks("search", ErrorKind.OTHER, dependency="orders.internal"), "orders.internal"),
        (delays("search", dependency="orders.internal"), "orders.internal"),
        (breaks("get_order", ErrorKind.PERMISSION), "get_order (denied)"),
        (delays("search"), "search"),
        (RATE_LIMITED, "acme/large"),
        (on_model("large-2026-02"), "large-2026-02"),
        (more_tokens(3), None),
    ],
)
def test_an_alert_names_its_dependency(fault, dependency):
    [alert] = warm().play(20, fault).pages
    assert (alert.dependency, alert.labels.get("dependency")) == (dependency, dependency)


def test_the_tenants_of_a_split_share_a_dependency_and_each_names_its_segment():
    def tenants(run, rng):
        return replace(run, splits={"tenant": rng.choice(["acme", "a=b"])})

    rule = "name: flaky, detector: retry_storm, split_by: tenant"
    world = warm(rule, defaults="false", usual=[tenants], runs=90, task_types=("refund",)).play(40, tenants, FLAKY)
    assert sorted(alert.segment["tenant"] for alert in world.pages) == ["a=b", "acme"]
    assert all(alert.segment["tenant"] in alert.summary for alert in world.pages)
    assert {alert.dependency for alert in world.pages} == {"get_order (transient error)"}


ONLY_DURATION = {"defaults": "false", "task_types": ("refund",)}
DURATION = "name: slow, detector: run_duration"
ON_HOST = on_tool("get_order", lambda call: replace(call, dependency="orders.internal"))


def waits_for_orders(run, rng):
    return on_tool("get_order", lambda call: replace(call, seconds=30.0))(replace(run, started=run.started - 30), rng)


def generates(tokens, seconds):
    def change(run, rng):
        call = ModelCall("large", provider="acme", output_tokens=tokens, seconds=seconds)
        return replace(run, started=run.started - seconds, models=(call,), model_calls=(call,))

    return change


@pytest.mark.parametrize(
    ("faults", "dependency"),
    [
        ([FLAKY, slower(5)], "orders.internal"),
        ([waits_for_orders], "orders.internal"),
        ([generates(100, 40.0)], "acme/large"),
        ([generates(2000, 40.0)], None),
        ([slower(5)], None),
    ],
    ids=["a failing host", "a slow host", "a slow model", "longer outputs", "a wait between calls"],
)
def test_a_side_effect_that_fires_before_its_cause_names_the_dependency(faults, dependency):
    usual = [ON_HOST, generates(100, 2.0)]
    world = warm(DURATION, usual=usual, runs=60, **ONLY_DURATION).play(15, *usual, *faults)
    assert [alert.labels.get("dependency") for alert in world.pages] == [dependency]


def test_a_limit_on_duration_names_the_slow_host():
    rule = f"{DURATION}, threshold: {{of: p95, over: 30m, above: 25}}"
    world = warm(rule, usual=[ON_HOST], runs=40, **ONLY_DURATION).play(5, ON_HOST, waits_for_orders)
    assert [alert.dependency for alert in world.pages] == ["orders.internal"]


def test_a_side_effect_does_not_blame_a_tool_that_was_failing_before_it():
    world = warm(DURATION, usual=[FLAKY], runs=60, **ONLY_DURATION).play(15, FLAKY, slower(5))
    assert [alert.dependency for alert in world.pages] == [None]
    _, later = warm().play(25, FLAKY).play(25, FLAKY, more_tokens(4)).pages
    assert later.dependency is None


def test_a_run_that_is_stuck_on_a_host_names_it():
    world = warm(usual=[ON_HOST], runs=5, task_types=("refund",))
    stuck = OpenRun(
        agent=AGENT, trace_id="a" * 32, started=world.now, at=world.now, tool="get_order", repeats=30, tool_calls=30
    )
    assert [alert.dependency for alert in world.send(stuck).pages] == ["orders.internal"]


def test_a_past_alert_keeps_its_plots_on_its_page_after_its_example_runs_are_gone(monkeypatch):
    monkeypatch.setattr(illustrations, "MAX_PAST_ALERTS", 1)
    world = warm(task_types=("refund",)).play(10, FLAKY).play(60)
    [first] = world.judge.alerts()
    plots = alert_page.content(first, world.view)["moved"]
    world.play(10, FLAKY).play(60).play(10, FLAKY).restart()
    assert first.id not in world.view.alert_details
    assert alert_page.content(first, world.view)["moved"] == plots != []
