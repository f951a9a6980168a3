"""Shifts that a task type's mean hides, and evidence that should come to nothing."""

import random
from itertools import cycle

import pytest
from msgspec.structs import replace

from spanwatch_detectors.runs import AnswerForm, ToolCall
from spanwatch_detectors.specimens import Specimen, Specimens
from spanwatch_detectors.stats.observing import SUSPICION
from tests.support.judging import World, changed, more_tokens, sometimes, warm

_MAKER = random.Random(0)
ANSWERS = [_MAKER.randbytes(13) for _ in range(12)]
SUITE = [f"task-{number}" for number in range(90)]


def with_calls(run, number):
    return replace(run, calls=tuple(ToolCall("search", "search", arguments=place) for place in range(number)))


def broad(skipped=0.0):
    """One task type with a dozen kinds of run, each with its own answer and number of calls."""

    def change(run, dice):
        kind = dice.randrange(len(ANSWERS))
        run = replace(run, answer=replace(run.answer, form=AnswerForm(200, 1, ANSWERS[kind])))
        return with_calls(run, sum(dice.random() >= skipped for _ in range(1 + kind)))

    return change


def suite(extra=0.0):
    """Each task in turn. They differ far more from each other than from their own repeats."""
    numbers = cycle(range(len(SUITE)))

    def change(run, dice):
        number = next(numbers)
        calls = (1, 2, 3, 6, 12)[number % 5] + (dice.random() < extra)
        return with_calls(replace(run, task_type=SUITE[number], input_tokens=2000), calls)

    return change


def test_the_same_answers_from_fewer_calls_page_as_a_fall_in_calls_and_resolve():
    world = warm(usual=[broad()], runs=400, task_types=("faq",))
    (alert,) = world.play(50, broad(skipped=0.3)).pages
    assert alert.summary.startswith("Tool calls per run fell from")
    assert world.play(300, broad(skipped=0.3)).resolutions == []
    assert (len(world.play(200, broad()).pages), world.resolutions) == (1, ["recovered"])


def test_fewer_calls_for_the_same_answers_must_still_pass_min_change():
    rules = ("name: tool_calls, min_change: 70%", "name: scope_drift, enabled: false")
    world = warm(*rules, "name: hollow_success, enabled: false", usual=[broad()], runs=400, task_types=("faq",))
    assert world.play(200, broad(skipped=0.3)).pages == []


def test_the_least_amount_is_that_of_the_similar_specimens_alone():
    kept = Specimens()
    for bits, amount in ((0b11111111, 5), (0b01111111, 4), (0b00000001, 1)):
        kept.learn(Specimen(bytes([bits]), amount), 1)
    assert [kept.least_amount(b"\xff", slack) for slack in (0, 0.2, 1)] == [5, 4, 1]


def test_one_pass_over_a_suite_is_baseline_enough_for_a_small_rise():
    world = World().play(len(SUITE), suite())
    (alert,) = world.play(len(SUITE), suite(extra=0.7)).pages
    assert alert.summary.startswith("Tool calls per run rose from")


def test_a_shift_found_by_rank_does_not_resolve_once_most_runs_show_it():
    world = World().play(len(SUITE), suite()).play(8 * len(SUITE), suite(extra=0.7))
    assert (len(world.pages), world.resolutions) == (1, [])
    assert (len(world.play(4 * len(SUITE), suite()).pages), world.resolutions) == (1, ["recovered"])


def test_evidence_that_nothing_follows_up_does_not_keep_the_baseline_from_learning():
    world = warm().play(3, more_tokens(5))
    assert world.rule("token_usage").nats > SUSPICION * world.rule("token_usage").threshold
    world.play(300, changed(input_tokens=None, output_tokens=None))
    assert sum(task.baseline_runs for task in world.view.task_types) > 350


@pytest.mark.parametrize(("baseline_runs", "is_raised"), [(45, True), (600, False)])
def test_slow_evidence_needs_more_against_a_short_baseline(baseline_runs, is_raised):
    world = World(seed=0).play(baseline_runs).play(120, sometimes(0.8, more_tokens(2.5)))
    (alert,) = world.pages
    assert (alert.evidence[0].threshold > world.rule("token_usage").threshold + 0.5) == is_raised
