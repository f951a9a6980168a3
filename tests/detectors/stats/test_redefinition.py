"""Stored state outlives edits to signals and parameters: nothing pages, and nothing else is lost."""

import dataclasses
import random

import msgspec
import pytest
from msgspec.structs import replace

from spanwatch_detectors import ShiftDetector, Signal, arrays
from spanwatch_detectors.facts import AnswerForm
from spanwatch_detectors.features import answer_style
from spanwatch_detectors.parameters import Parameters, using
from spanwatch_detectors.registry import detectors
from spanwatch_detectors.stats import Layout, Monitor, definitions
from tests.support.judging import STORM, World, load_snapshot, more_tokens, slower, warm


@pytest.fixture
def redefine(monkeypatch):
    def change(detector, *names, **fields):
        old = detectors()[detector]
        signals = [dataclasses.replace(s, **fields) if s.name in names or not names else s for s in old.signals]
        monkeypatch.setitem(detectors(), detector, dataclasses.replace(old, signals=tuple(signals)))

    return change


def monitor_in(snapshot):
    (monitor,) = snapshot.agents[0].learned.monitors.values()
    return monitor


def stored(world):
    return monitor_in(load_snapshot(world.judge.snapshot()))


def upgrade(world, edit=lambda monitor: None):
    """Restart on freshly read rules, after `edit` has changed the stored monitor."""
    snapshot = load_snapshot(world.judge.snapshot())
    edit(monitor_in(snapshot))
    world.judge = World().judge
    world.judge.restore(arrays.encode(snapshot))
    return world


def without_definitions(monitor):
    monitor.definitions = {}


def evidence(world, but=()):
    return {rule.rule: rule.nats for rule in world.view.rules if rule.rule not in but}


def baselines(world, but=()):
    levels = [(task.name, level) for task in world.view.task_types for level in task.levels]
    return {(name, level.signal): level.baseline for name, level in levels if level.detector not in but}


def test_a_renamed_class_reads_what_was_stored():
    class Renamed(Monitor):
        pass

    data = arrays.encode(stored(warm()))
    assert arrays.encode(arrays.decode(data, Renamed)) == data


def test_renamed_fields_keep_their_stored_names():
    data = msgspec.msgpack.decode(arrays.encode(stored(warm())))
    assert {"admissions", "limit"} <= data.keys() and "admitted" in data["baseline"]["tasks"]["faq"]


def test_adding_and_removing_a_signal_keeps_the_evidence_and_baselines_of_the_others(monkeypatch):
    world = warm().play(2, more_tokens(5))
    before = evidence(world), baselines(world)
    assert before[0]["token_usage"] > 5
    added = ShiftDetector(name="added", signals=(Signal("calls", "calls", unit=""),), measure=lambda run, usual: (1,))
    with monkeypatch.context() as patch:
        patch.setitem(detectors(), "added", added)
        assert (evidence(upgrade(world)), baselines(world)) == before
        assert stored(world).baseline.late == ("added.calls",)
    assert (evidence(upgrade(world)), baselines(world)) == before


def test_a_signal_added_to_an_old_baseline_warms_up_quietly_and_then_pages(monkeypatch):
    world = warm(runs=400)
    signal = Signal("calls", "model calls", min_change=0.2, unit="", log_offset=1)
    added = ShiftDetector(name="added", signals=(signal,), measure=lambda run, usual: (run.llm_calls,))
    monkeypatch.setitem(detectors(), "added", added)
    assert world.reload("name: added, detector: added").play(10).rule("added").state == "learning"
    assert (world.play(25).rule("added").state, world.play(60).pages) == ("watching", [])
    (alert,) = world.play(25, lambda run, dice: replace(run, llm_calls=run.llm_calls * 2)).pages
    assert alert.rule == "added"


@pytest.mark.parametrize(
    ("detector", "offset", "fault"), [("run_duration", 5, slower(4)), ("token_usage", 1e3, more_tokens(3))]
)
@pytest.mark.parametrize("edit", [lambda monitor: None, without_definitions])
def test_a_changed_log_offset_relearns_that_signal_alone(redefine, detector, offset, fault, edit):
    world = warm().play(1, STORM)
    # State without definitions is the first release's, whose answers were read differently.
    relearnt = [detector, *(["hollow_success", "summary_uncertainty"] if edit is without_definitions else [])]
    before = evidence(world, relearnt), baselines(world, relearnt)
    redefine(detector, log_offset=offset)
    assert upgrade(world, edit).rule(detector).state == "learning"
    assert (evidence(world, relearnt), baselines(world, relearnt)) == before
    reread = {"hollow_success.hollow_runs", "hollow_success.curt_hollow_runs"}
    reread |= {"summary_uncertainty.admissions", "summary_uncertainty.doubts"}
    others = {name for name in stored(world).baseline.late if not name.startswith(detector)}
    assert others == (reread if edit is without_definitions else set())
    assert (world.play(150).pages, world.rule(detector).state) == ([], "watching")
    assert [alert.rule for alert in world.play(25, fault).pages] == [detector]


def test_what_does_not_change_the_meaning_of_a_signal_keeps_its_baseline(redefine):
    world = warm()
    redefine("run_duration", label="seconds", min_change=0.9, weight=0.5, min_step=2)
    assert upgrade(world, without_definitions).rule("run_duration").state == "watching"


def test_a_plug_in_of_the_first_release_is_relearnt_only_once_it_has_a_revision():
    for revision, late in ((0, ()), (1, ("mine.calls",))):
        monitor = Monitor.empty(Layout({"mine": [Signal("calls", "calls")]}))
        without_definitions(monitor)
        monitor.adapt(Layout({"mine": [Signal("calls", "calls", revision=revision)]}))
        assert monitor.baseline.late == late


@pytest.mark.parametrize(
    ("old", "new"),
    [({}, {"unit": ""}), ({"unit": "sd", "features": ("a", "b")}, {"unit": "sd", "features": ("a", "b", "c")})],
)
def test_a_plug_in_that_changes_its_unit_or_features_with_the_upgrade_is_relearnt(old, new):
    same = Signal("same", "same", unit="sd", features=("a", "b"))
    monitor = Monitor.empty(Layout({"mine": [Signal("calls", "calls", **old)], "other": [same]}))
    without_definitions(monitor)
    monitor.adapt(Layout({"mine": [Signal("calls", "calls", **new)], "other": [same]}))
    assert monitor.baseline.late == ("mine.calls",)


def test_the_checksums_are_still_computed_as_they_were_for_the_first_release():
    signal = Signal("run_duration", "run duration", unit="s", log_offset=0.25)
    assert definitions.Definition.of(signal) == definitions.assumed("run_duration.run_duration", signal)


def styled(shift):
    """Answers from a few templates. A longer word list moves their bits by `shift`."""
    templates = [random.Random(seed).getrandbits(100) for seed in range(4)]

    def change(run, dice):
        form = AnswerForm(run.answer.form.length, 1, (dice.choice(templates) << shift).to_bytes(15, "little"))
        return replace(run, answer=replace(run.answer, form=form))

    return change


def test_a_changed_word_list_relearns_the_signals_and_specimens_that_read_its_bits(redefine):
    world = warm(usual=[styled(0)], runs=200)
    for name, detector in list(detectors().items()):
        if names := [s.name for s in getattr(detector, "signals", ()) if s.revision >= answer_style.REVISION]:
            redefine(name, *names, revision=1)
    monitor = stored(upgrade(world))
    assert monitor.baseline.late == ("answer_drift.answer_novelty", "answer_drift.answer_style", "tool_calls.shortcuts")
    assert monitor.baseline.tasks["faq"].specimens == {} and monitor.baseline.traits["tool_calls"].runs > 100
    assert world.play(200, styled(1)).pages == []
    assert [alert.rule for alert in world.play(30, styled(2)).pages] == ["answer_drift"]


def test_another_stake_starts_from_no_evidence_and_the_others_keep_theirs():
    world = warm().play(2, more_tokens(5), lambda run, dice: replace(run, conversation=7))
    before = evidence(world)
    with using(Parameters(stakes=(0.02, *Parameters().stakes))):
        assert evidence(upgrade(world)) == before
        assert stored(world).is_whole()
        world.play(15, more_tokens(5), lambda run, dice: replace(run, conversation=dice.randrange(7, 20)))
    assert [alert.rule for alert in world.pages] == ["token_usage"]


@pytest.mark.parametrize(("fields", "scale"), [({"log_offset": 5}, 1), ({"revision": 9}, 0.01), ({"revision": 9}, 10)])
def test_an_alert_on_a_redefined_signal_fires_for_as_long_as_its_fault_lasts(redefine, fields, scale):
    world = warm().play(30, slower(4))
    redefine("run_duration", **fields)
    upgrade(world).play(120, slower(4 * scale))
    assert (len(world.pages), len(world.firing), world.resolutions) == (1, 1, [])
    world.restart().play(150, slower(scale))
    assert (len(world.pages), world.resolutions, world.rule("run_duration").state) == (1, ["recovered"], "watching")


def test_an_alert_on_a_redefined_signal_does_not_expire_while_runs_still_show_it(redefine):
    world = warm().play(30, slower(4))
    redefine("run_duration", log_offset=5)
    monitor = stored(upgrade(world).play(30, slower(4)))
    assert [shift.last_measured_at for shift in monitor.shifts] == [monitor.last_run_at]


def test_an_alert_resolves_if_its_fault_ends_just_as_the_signal_is_rescored(redefine):
    world = warm().play(30, slower(4))
    redefine("run_duration", log_offset=5)
    assert upgrade(world).play(40).resolutions == ["recovered"]


def test_named_signals_of_one_monitor_can_be_relearnt():
    def relearn(monitor):
        monitor.adapt(Layout({name: d.signals for name, d in detectors().items() if isinstance(d, ShiftDetector)}))
        monitor.relearn(["token_usage.tokens", "no.such_signal"])

    world = upgrade(warm(), relearn)
    assert (stored(world).baseline.late, world.rule("token_usage").state) == (("token_usage.tokens",), "learning")
    assert (world.play(150, more_tokens(3)).pages, world.rule("token_usage").state) == ([], "watching")


def test_every_signal_can_be_relearnt_at_once_without_a_page(redefine):
    world = warm(runs=400, task_types=("refund", "faq", "booking"))
    for name, detector in list(detectors().items()):
        if isinstance(detector, ShiftDetector):
            redefine(name, revision=9)
    assert upgrade(world).play(300).pages == []
    assert len(world.play(10, STORM).pages) == 1
