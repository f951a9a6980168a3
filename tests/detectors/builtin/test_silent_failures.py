"""What the default pack's rule tests leave out: lookalikes that must stay quiet, the order of causes, and blindness."""

import pytest
from msgspec.structs import replace

from spanwatch.pipeline.assembly.model_calls import uses
from spanwatch.pipeline.judging.inputs import Accept
from spanwatch.rules.prices import priced
from spanwatch_detectors.facts import Answer, Finish, Flaw, ModelCall, ModelError
from spanwatch_detectors.features.answer_style import form_of
from tests.support.judging import AGENT, DAY, HOUR, World, changed, only, sometimes, together

HAIKU, OPUS = "claude-haiku-4-5-20251001", "claude-opus-4-1-20250805"


def model(name=HAIKU, output=100, pace=1.0, cached=0.9, **fields):
    """One model call, which takes half a second and then 20 ms a token."""

    def change(run, rng):
        tokens = round(output * rng.lognormvariate(0, 0.3))
        call = ModelCall("large", name, 1, 20_000, cached and round(20_000 * cached), tokens, finish=Finish.STOP)
        call = replace(call, seconds=(0.5 + tokens / 50) * pace * rng.lognormvariate(0, 0.15), **fields)
        return priced({}, replace(run, model_calls=(call,), models=uses([call])))

    return change


def results(fields, empty=False):
    """The first call's result is so, and the others' are plain."""

    def change(run, rng):
        first, *others = (replace(call, empty=False, result_fields="id") for call in run.calls)
        return replace(run, calls=(replace(first, result_fields=fields, empty=empty), *others))

    return change


def answer(is_json=False, flaw=None):
    return changed(answer=Answer(form_of("x" * 200), "text", flaw=flaw, is_json=is_json))


def alone(*detectors, **settings):
    rules = (f"name: {name}, detector: {name}, for: 150s" for name in detectors)
    return World(*rules, defaults="false", **settings)


@pytest.mark.parametrize("cold", [0, None], ids=["zero", "left out"])
def test_a_cold_cache_is_one_page_that_leads_with_the_cache_and_not_the_cost(cold):
    world = World().play(80, model()).play(20, model(cached=cold))
    (alert,) = world.firing
    assert [each.detector for each in alert.evidence] == ["cache_misses", "cost"]
    assert "fell from 90% to 0% in " in alert.summary and f"{HAIKU} stopped hitting" in alert.summary
    assert (len(world.play(80, model()).pages), world.resolutions) == (1, ["recovered"])


def test_the_first_page_leads_with_a_cause_that_is_nearly_proved():
    # This cache often missed before, so the rise in cost is proved first.
    world = alone("cache_misses", "cost").play(130, model(), sometimes(0.15, model(cached=0)), every=45)
    (page,) = world.play(20, model(cached=0, output=20_000), every=45).pages
    assert page.summary.startswith("The cached share")


def test_cost_names_the_model_that_takes_the_extra_money():
    (alert,) = alone("cost").play(60, model()).play(20, model(), sometimes(0.6, model(OPUS))).pages
    assert OPUS in alert.summary and HAIKU not in alert.summary


def test_fewer_thank_yous_are_no_rise_in_cost():
    thanks = together(model(output=2, cached=1.0), changed(small_talk=True))
    assert alone("cost").play(100, model(), sometimes(0.7, thanks)).play(100, model()).pages == []


def test_a_model_without_a_price_makes_cost_blind_and_is_named():
    world = alone("cost").play(40, model())
    assert world.rule("cost").state == "watching"
    rule = world.play(2, model("acme-7b")).rule("cost")
    assert (rule.state, rule.missing) == ("blind", "prices") and "acme-7b" in rule.cure


@pytest.mark.parametrize(
    ("detector", "need"),
    [("cache_misses", "cached_tokens"), ("cut_off_output", "finish_reasons"), ("refusals", "finish_reasons")],
)
def test_a_detector_is_blind_with_a_cure_until_its_fact_comes(detector, need):
    world = alone(detector).play(5)
    rule = world.rule(detector)
    assert (rule.state, rule.missing) == ("blind", need) and "gen_ai." in rule.cure
    assert world.play(40, model()).rule(detector).state == "watching"


@pytest.mark.parametrize(("output", "pace", "pages"), [(800, 1, 0), (200, 1, 0), (10, 1, 0), (100, 2.5, 1), (50, 3, 1)])
def test_a_model_is_slow_only_for_the_length_of_its_output(output, pace, pages):
    assert len(alone("model_latency").play(80, model()).play(60, model(output=output, pace=pace)).pages) == pages


@pytest.mark.parametrize(
    ("error", "words"),
    [(ModelError.RATE_LIMIT, "hit a rate limit"), (ModelError.PROMPT_TOO_LONG, "the prompt is too long")],
)
def test_runs_that_fail_in_a_model_call_lead_with_why_it_failed(error, words):
    fault = together(model(error=error, error_excerpt="it said no"), changed(failed=True, llm_errors=1))
    (alert,) = World().play(60, model()).play(15, fault).firing
    assert [each.detector for each in alert.evidence] == ["retry_storm", "failed_runs"]
    assert words in alert.summary and '"it said no"' in alert.summary


@pytest.mark.parametrize(
    ("before", "after"),
    [(0.03, 0.5), (0.3, 0.9), (0.5, 1.0)],
)
def test_a_known_model_that_takes_much_more_is_named(before, after):
    world = alone("model_fallback").play(1, model(OPUS)).play(150, model(), sometimes(before, model(OPUS)))
    (alert,) = world.play(60, model(), sometimes(after, model(OPUS))).pages
    assert f"{OPUS} is taking calls from {HAIKU}" in alert.summary


def test_a_model_that_came_late_and_seldom_is_known_too():
    world = alone("model_fallback").play(60, model()).play(2, model(OPUS)).play(120, model())
    assert len(world.play(20, model(OPUS)).pages) == 1


@pytest.mark.parametrize("share", [0.3, 1.0])
def test_a_new_model_is_no_fallback_even_once_it_is_learnt(share):
    assert alone("model_fallback").play(100, model()).play(400, model(), sometimes(share, model(OPUS))).pages == []


def test_a_shift_between_task_types_with_models_of_their_own_is_no_fallback():
    world = alone("model_fallback", task_types=["faq"] * 9 + ["refund"])
    world.play(200, model(), only("refund", model(OPUS))).task_types = ["faq"] + ["refund"] * 9
    assert world.play(200, model(), only("refund", model(OPUS))).pages == []


@pytest.mark.parametrize(("away", "pages"), [(2 * DAY, 1), (HOUR, 0)])
def test_an_alias_that_moves_back_pages_unless_it_is_a_rollback(away, pages):
    world = World("name: silence, enabled: false").play(200, model("large-0101"))
    before = len(world.play(40, model("large-0202"), every=away / 40).pages)
    new = world.play(30, model("large-0101")).pages[before:]
    assert ["moved back to large-0101" in alert.summary for alert in new] == [True] * pages


@pytest.mark.parametrize(
    ("usual", "now", "words"),
    [
        (answer(True), answer(flaw=Flaw.BROKEN_JSON), "broken JSON"),
        (answer(True), answer(), "did not answer in JSON"),
        (answer(), answer(flaw=Flaw.BROKEN_JSON), None),
        (answer(), answer(flaw=Flaw.REPETITION), "repeating itself"),
    ],
)
def test_json_is_expected_only_where_it_is_usual(usual, now, words):
    pages = alone("malformed_output").play(60, usual).play(30, usual, sometimes(0.4, now)).pages
    assert [words in alert.summary for alert in pages] == [True] * bool(words)


def test_a_search_that_often_found_nothing_is_named_when_it_always_does():
    usual, empty = results("id"), results(None, empty=True)
    world = alone("empty_results", task_types=["faq"]).play(150, usual, sometimes(0.3, empty))
    (alert,) = world.play(60, empty).pages
    assert "The tool search returned nothing" in alert.summary


@pytest.mark.parametrize(
    ("now", "words"),
    [
        ("id lines lines.sku new", None),
        ("id lines", None),
        ("id lines lines.code", "lack the field lines.sku, and now have lines.code"),
        ("lines lines.sku", "lack the field id"),
        ("", "lack the field id"),
    ],
    ids=["optional lost and one added", "empty list", "nested renamed", "lost", "text"],
)
def test_only_a_field_that_was_always_there_is_missed(now, words):
    usual = results("id lines lines.sku"), sometimes(0.6, results("id lines lines.sku note"))
    pages = alone("result_shape", task_types=["faq"]).play(80, *usual).play(20, results(now)).pages
    assert [f"search {words}" in alert.summary for alert in pages] == [True] * bool(words)


UNFINISHED = changed(complete=False, task_type="unknown", answer=None)


def test_runs_that_never_end_page_once_and_resolve():
    world = alone("failed_runs").play(100).play(60, sometimes(0.3, UNFINISHED))
    (alert,) = world.firing
    assert "never end" in alert.summary
    assert (len(world.play(150, sometimes(0.02, UNFINISHED)).pages), world.firing) == (1, [])


def test_accepting_runs_that_never_end_ends_the_alert_for_good():
    world = alone("failed_runs").play(100).play(20, UNFINISHED).send(Accept(agent=AGENT)).play(60, UNFINISHED)
    assert (len(world.pages), world.resolutions) == (1, ["accepted"])


def test_a_restart_or_a_steady_loss_of_roots_is_no_rise():
    world = alone("failed_runs").play(300, sometimes(0.03, UNFINISHED), every=20)
    assert world.play(100, UNFINISHED, every=0.3).play(300, sometimes(0.03, UNFINISHED), every=20).pages == []
    assert alone("failed_runs").play(200, UNFINISHED).pages == []


def test_a_daily_peak_is_no_surge_and_the_same_at_night_is():
    def day(world):
        return world.play(22, every=HOUR).play(120, every=60)

    world = day(alone("traffic"))
    assert (len(world.notes), world.pages) == (1, [])
    assert day(day(world)).pages == []
    (alert,) = world.play(10, every=HOUR).play(60, every=60).pages
    assert "at this time of day" in alert.summary
    assert world.wait(2 * HOUR).firing == []


def test_a_guardrail_that_blocks_one_answer_in_ten_pages_within_eighty_runs():
    blocked = model(finish=Finish.GUARDRAIL)
    world = alone("refusals", task_types=["faq"]).play(50, model()).play(1, blocked).play(250, model())
    for _ in range(7):
        world.play(9, model()).play(1, blocked)
    (alert,) = world.pages
    assert f"A guardrail stopped the model {HAIKU}" in alert.summary


def test_the_first_empty_results_of_several_tools_are_no_rise_and_one_tools_many_are():
    def empty_at(index):
        def change(run, rng):
            return replace(run, calls=tuple(replace(call, empty=n == index) for n, call in enumerate(run.calls)))

        return change

    world = alone("empty_results", task_types=["booking"] * 5 + ["faq"])
    usual = empty_at(None), only("booking", sometimes(0.1, empty_at(0)))
    world.play(250, *usual)
    world.task_types, mix = ["booking"], world.task_types
    assert world.play(1, empty_at(1)).play(2, *usual).play(1, empty_at(2)).play(1, empty_at(3)).pages == []
    world.task_types = mix
    (alert,) = world.play(50, *usual, only("faq", empty_at(1))).pages
    assert "read_page returned nothing" in alert.summary


def test_three_declined_requests_together_do_not_page_and_one_in_five_does():
    declined = changed(answer=Answer(form_of("x" * 200), "I can't help with that.", refuses=True))
    world = alone("refusals", task_types=["faq"]).play(400, model())
    for _ in range(3):
        world.play(1, model(), declined).play(1, model())
    assert world.play(100, model()).pages == []
    (alert,) = world.play(120, model(), sometimes(0.2, declined)).pages
    assert "The agent declined the request" in alert.summary


def test_a_tool_that_is_empty_for_some_requests_does_not_page_when_those_come_together():
    def fetches(empty):
        return lambda run, rng: replace(
            run, calls=(replace(run.calls[0], tool="fetch", scope="fetch", empty=empty), *run.calls[1:])
        )

    world = alone("empty_results", task_types=["faq"])
    for number in range(48):
        world.play(9, results("id")).play(1, results("id"), fetches(number % 8 == 3))
    for _ in range(10):
        world.play(2, results("id")).play(1, results("id"), fetches(True))
    assert world.pages == []
