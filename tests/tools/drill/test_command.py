import json

import pytest
from typer.testing import CliRunner

from spanwatch.cli.main import build_app
from spanwatch.errors import UserError
from tests.support.programs import ROOT, free_port

CAPTURES = ROOT / "tests" / "fixtures" / "captures"


def drill(*arguments):
    return CliRunner().invoke(build_app(["drill"]), ["drill", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize("library", ["langfuse-langgraph", "vercel-ai-6"])
def test_one_recorded_run_in_any_dialect_is_enough(library):
    done = drill(CAPTURES / library / "traces.otlp.jsonl", "--runs", 40, "--format", "json")
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert [result["result"] for result in results[:9] if result["fault"] != "deprecated-tool"] == ["caught"] * 8
    assert {"crashes", "slow-model", "renamed-fields"} < {each["fault"] for each in results if each["rules"]}
    assert {(result["source_runs"], result["resampled"]) for result in results} == {(1, True)}
    assert done.exit_code == 0


@pytest.mark.parametrize(("form", "stream"), [("text", "stdout"), ("json", "stderr")])
def test_a_miss_gives_status_1_and_its_reason(tmp_path, form, stream):
    rules = tmp_path / "rules.yaml"
    rules.write_text("version: 1\ndefaults: false\nrules: [{name: trap, detector: trap}]")
    done = drill("--rules", rules, "--fault", "alias-change", "--runs", 10, "--format", form)
    assert done.exit_code == 1
    assert "Why alias-change was missed:" in getattr(done, stream)


def test_an_unknown_fault_is_refused_with_the_known_ones():
    with pytest.raises(UserError, match="slow-tools"):
        drill("--fault", "slow")


def test_a_live_drill_that_could_not_fail_is_refused():
    nobody = f"127.0.0.1:{free_port()}"
    with pytest.raises(UserError, match="proves nothing"):
        drill("--send", "--fault", "deprecated-tool", "--url", nobody, "--endpoint", nobody)


def test_sending_without_a_daemon_says_so():
    nobody = f"127.0.0.1:{free_port()}"
    with pytest.raises(UserError, match="cannot reach spanwatch"):
        drill("--send", "--url", nobody, "--endpoint", nobody)
