"""Detectors of the user's own, found through a real entry point."""

import json
import os
import subprocess
import sys
import tomllib

import pytest

from spanwatch_detectors import registry
from spanwatch_detectors.features.request_words import sketch_of
from tests.docs.test_detector_reference import blocks
from tests.support.agent_spans import Run, write
from tests.support.judging import MONDAY, STORM, World, changed
from tests.support.plugins import forget_detectors, install

RULE = "name: mine, detector: mine"


def spanwatch(folder, *arguments):
    command = [sys.executable, "-c", "from spanwatch.cli.main import main; main()", *arguments]
    environment = os.environ | {"PYTHONPATH": str(folder)}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)


def test_the_detectors_in_the_docs_page_through_replay(tmp_path):
    entries = tomllib.loads(blocks("toml")[0])["project"]["entry-points"][registry.ENTRY_POINT_GROUP]
    install(tmp_path, blocks("python")[0], entries)
    (tmp_path / "rules.yaml").write_text(blocks("yaml")[-1] + "defaults: false\n")
    calls = [["get_order"]] * 80 + [["update_order", "send_mail"]] * 30 + [["sudo"]]
    write(tmp_path / "spans.jsonl", (Run(MONDAY + 60 * n, *made) for n, made in enumerate(calls)))
    done = spanwatch(tmp_path, "replay", "spans.jsonl", "--rules", "rules.yaml", "--format", "json")
    first, second = [line for line in map(json.loads, done.stdout.splitlines()) if line["status"] == "firing"]
    assert first["summary"].startswith("Writes per run rose from 0 to 2 in refund")
    assert (second["rule"], second["severity"]) == ("used-sudo", "critical")


def test_the_detectors_in_the_docs_pass_the_test_in_the_docs():
    exec("\n".join(blocks("python")), {})


def test_a_detector_that_cannot_be_loaded_is_named_with_status_2(tmp_path):
    install(tmp_path, "import no_such_library", {"mine": "my_detectors:MINE"})
    done = spanwatch(tmp_path, "rules", "check")
    assert done.returncode == 2
    assert "the detector 'mine' (my_detectors:MINE) failed to load: ModuleNotFoundError" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("expression", "flaw"),
    [
        ("42", "neither a ShiftDetector nor a Sentinel"),
        ("shift(name='tool_calls')", "the name of another detector"),
        ("shift(name='my detector')", "letters, digits and underscores"),
        ("shift(signals=())", "one or more Signals"),
        ("shift(needs=('coffee',))", "not of the type Need"),
        ("shift(features=lambda run: [1])", "'features' on both"),
        ("shift(signals=(Signal('a', 'b', weight=float('nan')),))", "a weight above 0 and at most 1"),
        ("shift(signals=(Signal('a', 'b', weight=-1),))", "a weight above 0 and at most 1"),
        ("shift(signals=(Signal('a', 'b', weight=50),))", "a weight above 0 and at most 1"),
        ("shift(signals=(Signal('a', 'b', margin=-2),))", "a margin from 0 to 1"),
        ("shift(signals=(Signal('a', 'b', margin=None),))", "a margin from 0 to 1"),
        ("shift(signals=(Signal('a', 'b', aspect=['work']),))", "an aspect that is text"),
        ("shift(signals=(Signal('a', 'b', sign_of=('c', Direction.UP)),))", "one of its signals"),
        ("sentinel(lambda *_: [], state_type=object)", "a msgspec Struct"),
    ],
)
def test_a_malformed_detector_is_refused_at_the_start(plug_in, expression, flaw):
    plug_in(expression)
    with pytest.raises(registry.PluginError, match=flaw):
        registry.detectors()


@pytest.mark.parametrize(
    "expression",
    [
        "shift(measure=lambda run, usual: 1 / 0)",
        "shift(measure=lambda run, usual: (1, 2))",
        "shift(measure=lambda run, usual: ('many',))",
        "shift(traits=lambda run: {'tool': 'many'})",
        "shift(specimen=lambda run: Specimen(b'a', float('nan')))",
        "sentinel(lambda *_: 1 / 0)",
        "sentinel(lambda self, state, run, options: [Alarm(key='k', text='t', at=run.ended, subject=7)])",
        "sentinel(lambda self, state, run, options: state.kept.append(object()))",
    ],
)
def test_a_detector_that_misbehaves_disables_only_itself(plug_in, expression):
    plug_in(expression)
    world = World(RULE).play(60).restart().play(20, STORM)
    world.judge.snapshot()
    assert (world.rule("mine").state, bool(world.rule("mine").error)) == ("failed", True)
    assert [alert.rule for alert in world.pages] == ["retry_storm"]


def test_one_that_misbehaves_against_a_second_baseline_disables_only_itself(plug_in):
    plug_in("shift(traits=lambda run: {}, measure=lambda run, usual, answers=[0, 'many']: (answers.pop(0),))")
    world = World(RULE).play(1, changed(request=sketch_of("where is my parcel")))
    assert [rule.rule for rule in world.view.rules if rule.state == "failed"] == ["mine"]


def test_a_reload_gives_a_failed_detector_another_try(plug_in):
    plug_in("shift(measure=lambda run, usual: (run.input_tokens > 0,))")
    world = World(RULE).play(1, changed(input_tokens=None)).play(1)
    assert world.rule("mine").error.startswith("TypeError")
    assert world.reload(RULE).play(1).rule("mine").state == "learning"


@pytest.mark.parametrize("explain", ["lambda *_: 1 / 0", "lambda *_: Explanation(subject=7)"])
def test_a_shift_that_cannot_be_explained_still_pages(plug_in, explain):
    plug_in(f"shift(explain={explain})")
    (alert,) = World(RULE, defaults="false").play(100).play(20, STORM).restart().pages
    assert "could not explain it" in alert.headline


def test_baselines_outlive_the_arrival_of_a_detector(plug_in):
    world = World().play(100)
    plug_in("shift()")
    world.restart().reload(RULE).play(1)
    assert (world.rule("tool_calls").state, world.rule("mine").state) == ("watching", "learning")
    assert [alert.rule for alert in world.play(20, STORM).pages] == ["retry_storm"]


def test_the_alert_of_an_uninstalled_detector_resolves(plug_in, monkeypatch):
    plug_in("shift()")
    world = (
        World(RULE, "name: retry_storm, enabled: false", "name: tool_calls, enabled: false").play(100).play(20, STORM)
    )
    monkeypatch.undo()
    forget_detectors()
    world.rules = World().rules
    assert world.restart().play(1).resolutions == ["rule_removed"]
    assert world.rule("token_usage").state == "watching"
