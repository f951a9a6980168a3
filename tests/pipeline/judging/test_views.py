"""What the judge shows of its rules and baselines."""

import pytest
from msgspec.structs import replace

from tests.support.judging import World, changed, more_tokens, on_model, sometimes, warm


def levels(world):
    return {level.signal: level for level in world.view.task_types[0].levels}


def without_results(run, rng):
    return replace(run, calls=tuple(replace(call, result=None) for call in run.calls))


def in_another_language(run, rng):
    return replace(run, answer=replace(run.answer, readable=False))


@pytest.mark.parametrize(
    ("change", "rule", "missing"),
    [
        (changed(calls=(), calls_known=False), "tool_calls", "tool_calls"),
        (without_results, "hidden_tool_error", "tool_content"),
        (on_model("large"), "model_change", "resolved_model"),
        (changed(input_tokens=None, output_tokens=None), "token_usage", "tokens"),
        (changed(answer=None), "answer_drift", "answer"),
        (in_another_language, "summary_uncertainty", "known_language"),
        (changed(version=None, prompt=None), "config_change", "configuration"),
    ],
)
def test_a_rule_without_its_input_is_blind_and_says_what_it_lacks(change, rule, missing):
    world = World().play(3, change)
    assert (world.rule(rule).state, world.rule(rule).missing) == ("blind", missing)
    assert world.play(3 if missing == "known_language" else 1).rule(rule).state != "blind"


def test_a_rule_goes_blind_when_its_input_is_lost_and_not_for_one_run():
    world = warm().play(1, changed(answer=None))
    assert world.rule("answer_drift").state == "watching"
    assert world.play(30, changed(answer=None)).rule("answer_drift").state == "blind"


def test_a_level_sets_recent_runs_beside_the_baseline():
    world = warm().play(40, more_tokens(3))
    tokens = levels(world)["tokens"]
    assert tokens.low < tokens.baseline < tokens.high < tokens.current
    assert world.rule("token_usage").state == "firing"
    assert world.rule("token_usage").evaluated_at == world.now


def test_the_band_holds_about_nine_runs_in_ten():
    duration = levels(warm().play(150))["run_duration"]
    inside = [duration.low <= value <= duration.high for _, value in duration.points]
    assert 0.8 < sum(inside) / len(inside) < 0.98


@pytest.mark.parametrize(("share", "least", "most"), [(0, 0, 0), (0.5, 0.1, 0.9), (1, 1, 1)])
def test_the_band_of_a_share_lies_around_it(share, least, most):
    hollow = levels(warm(usual=[sometimes(share, changed(calls=()))]))["hollow_runs"]
    assert least - 1e-3 <= hollow.low <= hollow.baseline <= hollow.high <= most + 1e-3


def test_a_secondary_signal_is_shown_first_while_it_fires():
    world = warm().play(40, changed(llm_errors=2))
    first = next(level for level in levels(world).values() if level.detector == "retry_storm")
    assert (first.signal, first.baseline, first.current) == ("model_errors", 0, 2)
    assert "model_errors" not in levels(world.play(80))


def test_the_runs_that_an_alert_names_are_kept():
    world = warm().play(200, more_tokens(3))
    assert set(world.pages[0].trace_ids) <= {run.trace_id for run in world.view.examples}
