import json

import pytest
from pytest import approx
from typer.testing import CliRunner

from spanwatch.cli.main import build_app
from spanwatch.errors import UserError
from tests.support.agent_spans import Run, write

START = 1.8e9


def reliability(*arguments):
    app = build_app(["reliability"])
    return CliRunner().invoke(app, ["reliability", *map(str, arguments)], catch_exceptions=False)


def one_pass(path, failing=(), **options):
    labels = [{"task.id": task, "task.outcome": "failure" if task in failing else "success"} for task in range(8)]
    return write(path, [Run(START + 60 * n, "get_order", labels=own, **options) for n, own in enumerate(labels)])


@pytest.fixture
def baseline(tmp_path):
    return [one_pass(tmp_path / f"baseline-{number}.jsonl") for number in range(3)]


def test_json_gives_pass_hat_k_and_cost_by_the_rules_prices(tmp_path):
    rules = tmp_path / "rules.yaml"
    rules.write_text("version: 1\nprices: {large*: {input: 10, output: 10}}")
    files = one_pass(tmp_path / "a.jsonl", failing=(0, 1)), one_pass(tmp_path / "b.jsonl", failing=(1, 2))
    found = json.loads(reliability(*files, "--rules", rules, "--format", "json").stdout)
    assert (found["agent"], found["tasks"], found["runs"], found["pass_hat_k"]) == ("support", 8, 16, [0.75, 0.625])
    assert found["cost_per_success"]["value"] == approx(16 * 0.01 / 12)


def test_labels_that_came_days_later_give_the_judges_agreement(tmp_path):
    runs = [Run(START + task, labels={"task.id": task}) for task in range(4)]
    human = {"gen_ai.evaluation.name": "success", "task.outcome.source": "human"}
    labels = [run.evaluation("pass", 5, {"gen_ai.evaluation.name": "success"}) for run in runs]
    labels += [run.evaluation("pass" if n else "fail", 200_000, human) for n, run in enumerate(runs)]
    found = json.loads(reliability(write(tmp_path / "all.jsonl", runs + labels), "--format", "json").stdout)
    assert (found["pass_hat_k"], found["judge_agreement"]["agreement"]["value"]) == ([0.75], 0.75)


def test_every_file_after_against_is_baseline_and_a_regression_gives_status_1(tmp_path, baseline):
    done = reliability(one_pass(tmp_path / "new.jsonl", failing=(0, 1, 2, 3)), "--against", *baseline)
    assert done.stdout.startswith("support: 8 runs of 8 tasks")
    assert done.stdout.endswith("Regression in success.\n")
    assert done.exit_code == 1


def test_a_change_within_the_tolerance_gives_status_0(tmp_path, baseline):
    costly = one_pass(tmp_path / "new.jsonl", tokens=1400)
    assert reliability(costly, "--against", *baseline).exit_code == 1
    assert reliability(costly, "--against", *baseline, "--tolerance", "tokens=50%").exit_code == 0


def test_a_damaged_file_cannot_pass_the_gate(tmp_path, baseline):
    candidate = one_pass(tmp_path / "new.jsonl")
    candidate.write_bytes(candidate.read_bytes()[:-200])
    assert reliability(candidate, "--against", *baseline).exit_code == 2


def test_an_agent_that_the_candidate_did_not_run_is_named(tmp_path, baseline):
    other = one_pass(tmp_path / "other.jsonl", agent="billing")
    done = reliability(one_pass(tmp_path / "new.jsonl"), "--against", *baseline, other)
    assert "billing is only in the --against files" in done.stderr


def test_a_success_row_that_rests_on_few_of_the_tasks_says_so(tmp_path, baseline):
    labels = [{"task.id": task} | ({"task.outcome": "success"} if task < 2 else {}) for task in range(8)]
    crashed = write(tmp_path / "new.jsonl", [Run(START, "get_order", labels=own) for own in labels])
    assert "Only 2 tasks had success on both sides" in reliability(crashed, "--against", *baseline).stdout


def test_an_unknown_measure_is_refused(baseline):
    with pytest.raises(UserError, match="did you mean 'tokens'"):
        reliability(baseline[0], "--against", baseline[1], "--tolerance", "token=5%")


def test_agent_text_cannot_steer_the_terminal(tmp_path):
    assert "\x1b" not in reliability(one_pass(tmp_path / "a.jsonl", agent="evil\x1b[2J")).stdout
