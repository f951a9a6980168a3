"""Shifts that a task type's mean hides, and evidence that should come to nothing."""

import random
from itertools import count, cycle

from msgspec.structs import replace

from spanwatch.pipeline.judging.inputs import Accept
from spanwatch_detectors.facts import AnswerForm, ToolCall
from spanwatch_detectors.features.nearest import Specimen, Specimens
from spanwatch_detectors.parameters import Parameters
from tests.support.judging import AGENT, World, changed, more_tokens, warm

SUSPICION = Parameters().suspicion
_MAKER = random.Random(0)
ANSWERS = [_MAKER.randbytes(13) for _ in range(12)]
NO_TOKENS = changed(input_tokens=None, output_tokens=None)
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


def test_a_fall_found_by_its_answers_resolves_after_answers_stop_being_recorded():
    def one_more(run, dice):
        return with_calls(run, len(run.calls) + 1)

    world = warm(usual=[broad(), one_more], runs=400, task_types=("faq",)).play(60, broad(skipped=0.3), one_more)
    assert world.play(500, broad(), one_more, changed(answer=None)).resolutions == ["recovered"]


def test_one_long_run_does_not_make_ordinary_runs_with_the_same_answer_look_short():
    kept = Specimens()
    for amount in (1, 1, 3):
        kept.learn(Specimen(b"same", amount), 1)
    assert kept.least_amount(b"same", 0) < 1.05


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


def test_turns_that_grow_within_a_chat_are_no_rise():
    def turns():
        dice = random.Random(0)
        for chat in count():
            task_type = f"task-{dice.randrange(300)}"
            for turn in range(dice.randint(2, 6)):
                yield chat, task_type, 1 + turn + dice.randrange(3)

    script = turns()

    def chatting(run, dice):
        chat, task_type, calls = next(script)
        return with_calls(replace(run, conversation=chat, task_type=task_type, input_tokens=2000), calls)

    assert World().play(700, chatting).pages == []


def test_runs_after_an_accepted_rise_are_not_ranked_among_those_before_it():
    world = World().play(3 * len(SUITE), suite()).play(len(SUITE), suite(extra=1)).send(Accept(agent=AGENT))
    world.play(len(SUITE), suite(extra=1))
    assert world.rule("tool_calls").nats < SUSPICION * world.rule("tool_calls").threshold


def test_evidence_of_a_small_shift_does_not_keep_the_baseline_from_learning():
    world = World().play(len(SUITE), suite()).play(len(SUITE), suite(extra=0.2))
    assert world.rule("tool_calls").nats > SUSPICION * world.rule("tool_calls").threshold
    world.play(350, changed(task_type="faq"), lambda run, dice: with_calls(run, 2))
    assert next(task.baseline_runs for task in world.view.task_types if task.name == "faq") > 200


def test_evidence_in_a_signal_that_is_no_longer_recorded_lapses():
    world = warm().play(3, more_tokens(5))
    level = SUSPICION * world.rule("token_usage").threshold
    assert world.play(500, NO_TOKENS).rule("token_usage").nats > level
    assert world.play(1600, NO_TOKENS).rule("token_usage").nats < level


def test_a_large_shift_in_a_signal_that_few_runs_carry_pages():
    world = warm(runs=300, task_types=("faq",))
    for _ in range(8):
        world.play(199, NO_TOKENS).play(1, more_tokens(5))
    assert [alert.rule for alert in world.pages] == ["token_usage"]
