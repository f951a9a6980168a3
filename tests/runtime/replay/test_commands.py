import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest
from typer.testing import CliRunner

from spanwatch.cli.main import build_app
from spanwatch.errors import UserError
from tests.runtime.replay.test_replay import SWAPPED
from tests.support.wire import CAPTURES, START, agent_run, json_lines, request, span


@pytest.fixture
def spanwatch(tmp_path, monkeypatch):
    """Runs a command in a folder that holds `swap.jsonl` and the files given by keyword."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "swap.jsonl").write_bytes(json_lines(SWAPPED))

    def spanwatch(*words, stdin=None, **files):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content)
        return CliRunner().invoke(build_app(["replay", "runs"]), list(map(str, words)), stdin, catch_exceptions=False)

    return spanwatch


def objects(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def model_change(setting):
    return f"version: 1\nrules: [{{name: model_change, {setting}}}]".encode()


def test_an_empty_file_is_not_passed_over_in_silence(spanwatch):
    result = spanwatch("runs", "empty", "--format", "json", empty=b"")
    assert (result.exit_code, result.stdout, result.stderr) == (0, "", "spanwatch: the input holds no spans\n")


def test_replay_prints_a_json_line_for_each_transition(spanwatch):
    result = spanwatch("replay", "swap.jsonl", "--format", "json")
    (alert,) = objects(result)
    wanted = {
        "status": "firing",
        "rule": "model_change",
        "detector": "model_change",
        "detectors": ["model_change"],
        "agent": "support",
        "environment": None,
        "task_types": ["refund"],
    }
    assert (result.exit_code, result.stderr, {key: alert[key] for key in wanted}) == (0, "", wanted)
    assert alert.keys() >= {"severity", "at", "summary", "trace_ids"}


def test_replay_as_text_tells_the_alert_and_the_totals(spanwatch):
    text = spanwatch("replay", "swap.jsonl").stdout
    assert "FIRING" in text
    assert "model-2" in text
    assert "230 runs of 1 agent: 1 alert, 1 still firing." in text


def test_replay_says_when_too_few_runs_explain_the_lack_of_alerts(spanwatch):
    assert "Still learning" in spanwatch("replay", CAPTURES / "pydantic-ai").stdout


def test_a_shadow_alert_is_marked(spanwatch):
    text = spanwatch("replay", "swap.jsonl", "--rules", "new", new=model_change("mode: shadow")).stdout
    assert "model_change [shadow: not sent]" in text


@pytest.mark.parametrize(
    ("words", "change"), [(["--rules", "off", "--against", "default"], "removed"), (["--against", "off"], "added")]
)
def test_against_shows_what_a_rule_change_does_reading_the_spans_once(spanwatch, words, change):
    off = model_change("enabled: false")
    result = spanwatch("replay", "-", *words, "--format", "json", stdin=json_lines(SWAPPED), off=off)
    assert [(line["change"], line["rule"]) for line in objects(result)] == [(change, "model_change")]


def test_the_report_holds_the_alert(spanwatch, tmp_path):
    spanwatch("replay", "swap.jsonl", "--report", "out.html")
    assert "model-2" in (tmp_path / "out.html").read_text()


def test_a_report_that_cannot_be_written_is_refused_before_the_work(spanwatch):
    with pytest.raises(UserError, match="the folder gone does not exist"):
        spanwatch("replay", "swap.jsonl", "--report", "gone/out.html")


@pytest.mark.parametrize("command", ["replay", "runs"])
def test_a_bad_line_is_reported_and_the_rest_gives_its_result_with_status_2(spanwatch, command):
    bad = json_lines(SWAPPED[:2]) + b"oops\n" + json_lines(SWAPPED[2:])
    result = spanwatch(command, "bad", "--format", "json", bad=bad)
    assert (result.exit_code, result.stdout) == (2, spanwatch(command, "swap.jsonl", "--format", "json").stdout)
    assert result.stderr.startswith("spanwatch: bad:3: not valid JSON")


def test_runs_gives_the_whole_answer_redacted(spanwatch):
    answer = "All is well. " * 200 + "Write to "
    result = spanwatch(
        "runs", "-", "--format", "json", stdin=json_lines([agent_run(1, START, answer=answer + "a@b.example")])
    )
    assert objects(result)[0]["answer"].startswith(answer)
    assert "a@b.example" not in result.stdout


@pytest.mark.parametrize(
    ("answer", "note"),
    [("Ik heb geen toegang tot het archief.", "admits blocked"), ("Non ho accesso al database.", "answer unreadable")],
)
def test_runs_notes_what_an_answer_admits_or_that_it_cannot_be_read(spanwatch, answer, note):
    result = spanwatch("runs", "-", stdin=json_lines([agent_run(1, START, answer=answer)]))
    assert result.stdout.splitlines()[1].endswith(note)


def test_runs_gives_no_answer_when_excerpts_are_off(spanwatch, monkeypatch):
    monkeypatch.setenv("SPANWATCH_EXCERPTS", "false")
    assert objects(spanwatch("runs", CAPTURES / "pydantic-ai", "--format", "json"))[0]["answer"] is None


def test_runs_as_text_ends_with_what_is_blind_and_the_cure(spanwatch):
    table = spanwatch("runs", CAPTURES / "otel-genai-openai-agents-default").stdout.partition("Coverage of")[2]
    seeing, _, blind = table.partition("blind")
    assert "tool_calls" in seeing
    assert "summary_uncertainty" in blind
    assert "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT" in blind


def test_runs_says_when_spans_show_no_agent(spanwatch):
    assert spanwatch("runs", "-", stdin=json_lines([request(span())])).stdout.startswith("No agent runs.")


@pytest.mark.parametrize("command", ["replay", "runs"])
def test_agent_text_cannot_steer_the_terminal(spanwatch, command):
    hostile = json_lines(SWAPPED).replace(b"support", rb"a\u001b[2Jb").replace(b"model-2", rb"m\u001b]0;x\u0007")
    text = spanwatch(command, "-", stdin=hostile).stdout
    assert "[2Jb" in text
    assert text.replace("\n", "").isprintable()


def test_a_terminal_gets_a_progress_bar_and_the_output_stays_clean(tmp_path):
    (tmp_path / "spans").write_bytes(json_lines([request(span())]))
    terminal, device = pty.openpty()
    command = [sys.executable, "-m", "spanwatch", "runs", tmp_path / "spans", "--format", "json"]
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=device, env=os.environ | {"TERM": "xterm"}, check=True
    )
    os.close(device)
    shown = b""
    with suppress(OSError), os.fdopen(terminal, "rb", buffering=0) as screen:
        while chunk := screen.read(4096):
            shown += chunk
    assert (b"Reading" in shown, done.stdout) == (True, b"")


def test_input_in_an_unknown_form_gets_one_message_and_no_advice_on_mappings(spanwatch):
    result = spanwatch("runs", "-", stdin=b"a,b\n1,2\n")
    assert (result.stdout, result.stderr.count("\n")) == ("", 1) and "The forms that work" in result.stderr
