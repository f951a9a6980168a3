"""What counts as evidence, and for how much."""

import random

from msgspec.structs import replace

from spanwatch_detectors.facts import Admission, AdmissionKind, AnswerForm, ToolCall
from spanwatch_detectors.features.frequencies import Tally
from spanwatch_detectors.features.nearest import MAX_SPECIMENS, WIDTH, Specimen, Specimens
from spanwatch_detectors.parameters import Parameters
from tests.support.judging import STORM, sometimes, warm

SPREADING_RUNS = Parameters().spreading_runs
DOUBT = Admission(AdmissionKind.BLOCKED, "I could not do it.")


def written(habits):
    def change(run, dice):
        form = AnswerForm(run.answer.form.length, 1, habits(dice).to_bytes(14, "little"))
        return replace(run, answer=replace(run.answer, form=form))

    return change


def test_answers_that_leave_their_templates_page_although_no_feature_is_more_common():
    maker = random.Random(0)
    templates = [maker.getrandbits(100) for _ in range(4)]
    templates += [template ^ (2**100 - 1) for template in templates]
    usual = written(lambda dice: dice.choice(templates) ^ 1 << dice.randrange(100))
    world = warm(usual=[usual], runs=300).play(100, usual)
    assert world.pages == []
    (alert,) = world.play(15, written(lambda dice: dice.getrandbits(100))).pages
    assert "most similar earlier one" in alert.summary
    assert (len(world.play(120, usual).pages), world.resolutions) == (1, ["recovered"])


def test_answers_that_were_never_alike_do_not_page():
    varied = written(lambda dice: dice.getrandbits(100))
    assert warm(usual=[varied], runs=700).pages == []


def test_a_change_in_the_work_lowers_the_threshold_for_a_change_in_the_answers():
    def admitting(run, dice):
        return replace(run, answer=replace(run.answer, admissions=(DOUBT,)))

    def looping(run, dice):
        return replace(run, calls=(replace(run.calls[0], arguments=1, result=1),) * 3)

    def first_threshold(*changes):
        rules = ("name: tool_calls, enabled: false", "name: scope_drift, enabled: false")
        world = warm(*rules, usual=[sometimes(0.1, admitting), sometimes(0.1, looping)], runs=300)
        (alert,) = world.play(40, *changes).pages
        return alert.evidence[0].threshold / world.rule("tool_loop").threshold

    assert first_threshold(admitting) > 0.99
    assert first_threshold(admitting, looping) < 0.9


def test_three_failing_runs_page_an_agent_that_never_fails_and_two_do_not():
    world = warm(runs=400).play(1, STORM).play(2).play(1, STORM)
    assert world.play(1).pages == []
    assert len(world.play(1, STORM).pages) == 1


def test_a_new_tool_in_a_tenth_of_runs_pages():
    def exporting(run, dice):
        return replace(run, calls=(*run.calls, ToolCall("export_all", "export_all")))

    world = warm(runs=400).play(120, sometimes(0.1, exporting))
    assert "New: export_all" in world.pages[0].summary


def test_a_trait_is_spreading_only_while_its_runs_are_recent():
    tally = Tally()
    tally.notice(["rare"])
    assert not tally.is_spreading("rare")
    tally.notice(["rare"])
    assert tally.is_spreading("rare")
    for _ in range(SPREADING_RUNS):
        tally.notice([])
    assert not tally.is_spreading("rare")


def test_a_trait_that_keeps_coming_up_is_still_spreading_after_a_pause():
    tally = Tally()
    for shown in (["new"], [], [], []) * 10 + ([],) * SPREADING_RUNS:
        tally.notice(shown)
    assert tally.is_spreading("new")


def test_specimens_are_bounded_and_keep_some_of_the_early_runs():
    kept, dice = Specimens(), random.Random(0)
    shown = [dice.randbytes(WIDTH) for _ in range(1000)]
    for runs, specimen in enumerate(shown, 1):
        kept.learn(Specimen(specimen), runs)
    held = [kept.distance(specimen) == 0 for specimen in shown]
    assert sum(held) == MAX_SPECIMENS
    assert min(sum(held[:500]), sum(held[500:])) > MAX_SPECIMENS / 3


def test_a_specimen_that_straddles_two_kept_ones_is_not_a_match():
    kept = Specimens()
    kept.learn(Specimen(bytes(8) + b"\xff" * 8), 1)
    kept.learn(Specimen(b"\x0f" * 8 + bytes(8)), 2)
    assert kept.distance(b"\xff" * 8 + b"\x0f" * 8) == 2 / 3


def test_the_usual_distance_to_the_nearest_answer_is_that_of_recent_runs():
    maker = random.Random(0)
    templates = [maker.getrandbits(100) for _ in range(40)]
    usual = written(lambda dice: dice.choice(templates))
    world = warm(usual=[usual], runs=300, task_types=("faq",))
    (alert,) = world.play(15, written(lambda dice: dice.getrandbits(100))).pages
    # Over all of its runs the mean is 0.1, as each template was new once.
    assert alert.evidence[0].baseline < 0.03
