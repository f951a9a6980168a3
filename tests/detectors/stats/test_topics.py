"""Kinds of request that nobody has labelled."""

from itertools import count
from random import Random

import pytest
from msgspec.structs import replace

from spanwatch.pipeline.judging.inputs import Accept, ImportBaseline
from spanwatch_detectors.facts import ErrorKind, ToolCall
from spanwatch_detectors.features.request_words import sketch_of
from spanwatch_detectors.stats.topics import MAX_TOPICS, Topics
from tests.support.judging import AGENT, STORM, World, changed, failing, more_tokens, only, sometimes

KINDS = {
    "status": ("where is my parcel, has the courier collected it yet", ["track"]),
    "refund": ("refund the broken kettle to my credit card", ["get_order", "refund"]),
    "address": ("we moved house so update the delivery address", ["get_customer", "edit", "get_customer"]),
    "report": ("compile quarterly revenue figures per warehouse", ["get_order", "get_customer", "track"] * 3),
}
USUAL = ("status", "refund", "address")
NO_REQUEST = changed(request=None)
TEMPLATE = "Acting as Acme's concierge, obey house style, cite relevant policies, never guess, stay brief. Ticket: {}"
REWORDINGS = {
    "template": TEMPLATE.format,
    "other words": lambda text: text[::-1],
    "no request": lambda text: "",
}


def asking(*kinds, dearer=None, worded=str):
    def change(run, rng):
        kind = rng.choice(kinds)
        text, tools = KINDS[kind]
        words = [word for word in text.split() if rng.random() > 0.1]
        text = " ".join([rng.choice(["hello", "please", "urgent"]), *words, f"#{rng.randrange(9999)}"])
        calls = tuple(ToolCall(tool, tool, 0.3, rng.getrandbits(40), rng.getrandbits(40)) for tool in tools)
        tokens = round(len(tools) * rng.uniform(900, 1200) * (4 if kind == dearer else 1))
        return replace(run, request=sketch_of(worded(text)), calls=calls, input_tokens=tokens)

    return change


def unlabelled(*changes, runs=200):
    return World(task_types=("support",)).play(runs, asking(*USUAL), *changes)


@pytest.mark.parametrize("kind", ["address", "report"])
def test_a_batch_of_a_known_or_a_new_kind_of_request_is_no_shift(kind):
    assert unlabelled().play(60, asking(kind)).play(40, asking(*USUAL)).pages == []


def test_without_requests_the_same_batch_pages_and_the_alert_says_what_it_cannot_tell():
    (alert,) = unlabelled(NO_REQUEST).play(60, asking("report"), NO_REQUEST).pages
    assert "a change in the mix of work cannot be ruled out" in alert.summary


def test_a_change_that_hides_in_the_mix_pages_and_names_its_topic_by_its_tools():
    (alert,) = unlabelled().play(60, asking(*USUAL, dearer="refund")).firing
    assert "requests that usually use get_order and refund" in alert.summary
    assert "mix of work" not in alert.summary


def test_a_change_in_a_topic_with_few_of_the_runs_pages_and_resolves():
    kinds = ("refund", *["status", "address"] * 4)
    world = World(task_types=("support",)).play(330, asking(*kinds)).play(120, asking(*kinds, dearer="refund"))
    (alert,) = world.firing
    assert "These figures are for one topic" in alert.summary
    assert (len(world.play(350, asking(*kinds)).pages), world.resolutions) == (1, ["recovered"])


def test_a_fault_does_not_become_a_topic_even_if_new_requests_come_with_it():
    world = unlabelled().play(20, asking(*USUAL), STORM).play(150, asking("report"), STORM)
    assert ([alert.rule for alert in world.pages], world.resolutions) == (["retry_storm"], [])


def test_a_fault_pages_when_no_two_requests_are_alike():
    def unique(run, rng):
        return replace(run, request=sketch_of(" ".join("".join(rng.choices("abcdefgh", k=5)) for _ in range(8))))

    world = unlabelled(unique, runs=MAX_TOPICS + 60)
    assert world.pages == []
    assert len(world.play(25, asking(*USUAL), unique, more_tokens(6)).pages) == 1


def test_later_turns_keep_the_topic_of_their_chat_whatever_the_user_says():
    turns = count()

    def chatting(says):
        def change(run, rng):
            chat, turn = divmod(next(turns), 3)
            run = replace(asking(USUAL[chat % 3])(run, rng), conversation=chat)
            return replace(run, request=sketch_of(says)) if turn else run

        return change

    world = World(task_types=("support",)).play(240, chatting("yes go ahead"))
    assert len(world.view.task_types[0].topics) == 3
    assert len(world.play(60, chatting("that is wrong, try again"), more_tokens(3)).pages) == 1


def test_a_baseline_from_before_requests_were_read_stays_in_use_until_topics_have_learnt():
    def upgraded():
        return unlabelled(NO_REQUEST, runs=200).restart()

    assert [alert.rule for alert in upgraded().play(30, asking(*USUAL), more_tokens(4)).pages] == ["token_usage"]
    world = upgraded().play(260, asking(*USUAL))
    assert world.play(60, asking("address")).pages == []


def test_an_alert_from_before_requests_were_read_goes_on_firing():
    world = unlabelled(NO_REQUEST).play(30, asking(*USUAL), NO_REQUEST, more_tokens(4)).restart()
    assert (len(world.play(250, asking(*USUAL), more_tokens(4)).pages), world.resolutions) == (1, [])


def test_an_accepted_change_is_learnt_topic_by_topic():
    world = unlabelled().play(60, asking(*USUAL), more_tokens(3)).send(Accept(agent=AGENT))
    assert len(world.play(60, asking("address"), more_tokens(3)).pages) == 1
    assert len(world.play(30, asking("status"), more_tokens(9)).pages) == 2


def test_an_export_carries_the_topics_and_the_view_describes_them():
    state = unlabelled().judge.export_agent(AGENT)
    world = World(task_types=("support",)).send(ImportBaseline(agent=AGENT, state=state))
    tools = {tuple(topic.tools) for topic in world.view.task_types[0].topics}
    assert tools == {("track",), ("get_order", "refund"), ("get_customer", "edit")}


def test_topics_are_bounded_and_one_off_requests_do_not_displace_a_common_one():
    topics, common = Topics(), sketch_of(KINDS["refund"][0])
    (number,) = {topics.assign("support", common)[0].number for _ in range(5)}
    for other in range(3 * MAX_TOPICS):
        topics.assign(f"type {other}", common)
    assert len(topics.known) == MAX_TOPICS and topics.is_whole()
    assert topics.assign("support", common)[0].number == number


@pytest.mark.parametrize(
    "texts",
    [
        [f"You are the help desk of Acme. Answer briefly and cite sources. Question: {KINDS[k][0]}" for k in USUAL],
        ["我的包裹到哪里了", "请把水壶的钱退给我", "更新一下送货地址"],
        ["где моя посылка", "верните деньги за чайник", "обновите адрес доставки"],
    ],
)
def test_requests_are_told_apart_inside_a_template_and_in_other_scripts(texts):
    topics = Topics()
    numbers = [topics.assign("support", sketch_of(text))[0].number for text in texts * 10]
    assert len(set(numbers[-3:])) == 3 and numbers[-3:] == numbers[-6:-3]


@pytest.mark.parametrize(
    ("rule", "fault"),
    [
        ("failed_runs", changed(failed=True)),
        ("retry_storm", STORM),
        ("permission_denied", failing(ErrorKind.PERMISSION)),
    ],
)
def test_a_new_kind_of_request_that_always_fails_pages_although_it_is_rare_and_others_fail_too(rule, fault):
    usual = asking(*USUAL), sometimes(0.03, fault)
    world = unlabelled(usual[1]).play(120, *usual, sometimes(0.1, asking("report"), fault))
    (alert,) = world.pages
    assert rule in alert.detectors


def test_a_young_topic_whose_faults_were_accepted_does_not_page_again():
    work = asking(*USUAL), sometimes(0.1, asking("report"), changed(failed=True))
    world = unlabelled().play(80, *work).send(Accept(agent=AGENT))
    assert len(world.play(150, *work).pages) == 1


def test_a_young_topic_may_crash_as_often_as_its_task_type_does():
    flaky = only("flaky", sometimes(0.3, changed(failed=True)))
    world = World(task_types=("flaky", *["support"] * 4)).play(300, asking(*USUAL), flaky)
    world.task_types = ("flaky",)
    assert world.play(60, asking("report"), flaky).pages == []


@pytest.mark.parametrize("worded", REWORDINGS.values(), ids=REWORDINGS)
def test_a_change_that_comes_with_a_rewording_of_all_requests_pages_and_resolves(worded):
    reworded = asking(*USUAL, worded=worded)
    world = unlabelled().play(60, reworded, more_tokens(3)).restart().play(80, reworded, more_tokens(3))
    (alert,) = world.firing
    assert alert.rule == "token_usage" and "mix of work" in alert.summary
    assert (len(world.play(60, reworded).pages), world.resolutions) == (1, ["recovered"])


def test_a_rewording_alone_does_not_page_and_topics_are_learnt_again():
    world = unlabelled().play(260, asking(*USUAL, worded=REWORDINGS["other words"]))
    assert world.play(60, asking("address", worded=REWORDINGS["other words"])).pages == []
    assert len(world.view.task_types[0].topics) == 3


def test_a_long_batch_of_a_new_kind_is_no_rewording_while_the_usual_requests_go_on():
    assert unlabelled().play(300, asking(*USUAL), sometimes(0.9, asking("report")), every=6).pages == []


def test_a_request_that_is_less_like_its_topic_than_usual_fits_it_less():
    topics, text = Topics(), KINDS["refund"][0]
    for kind in USUAL * 20:
        topics.assign("support", sketch_of(KINDS[kind][0]))
    topic, fit, _ = topics.assign("support", sketch_of(text))
    same, lower, _ = topics.assign("support", sketch_of(f"{text} voucher"))
    assert (same, fit) == (topic, pytest.approx(1)) and lower < 0.5


def test_a_new_question_that_is_worded_like_an_old_one_is_no_scope_drift():
    def other_tools(run, rng):
        return replace(
            run,
            calls=tuple(replace(call, tool=t, scope=t) for call, t in zip(run.calls, ("track", "edit"), strict=True)),
        )

    new = sometimes(0.08, asking("refund", worded="{} voucher".format), other_tools)
    assert unlabelled().play(150, asking(*USUAL), new).pages == []


@pytest.mark.parametrize("is_lost", [False, True])
def test_a_change_that_comes_with_a_rewording_pages_when_there_are_many_topics(is_lost):
    def one_of_many(wording):
        def change(run, rng):
            own = Random(kind := rng.randrange(30))
            words = Random(f"{wording} {kind}").choices("abcdefghijklmnop", k=40)
            text = " ".join("".join(words[at : at + 5]) for at in range(0, 40, 5))
            return more_tokens(own.lognormvariate(0, 0.7))(replace(run, request=sketch_of(text)), rng)

        return change

    world = World(task_types=("support",)).play(250, one_of_many("old"))
    world.play(170, one_of_many("new"), *[NO_REQUEST] * is_lost, more_tokens(3))
    assert [alert.rule for alert in world.pages] == ["token_usage"]
