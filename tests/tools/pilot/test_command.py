import json
import subprocess

from pytest import approx
from typer.testing import CliRunner

from spanwatch.cli.main import build_app
from tests.support.daemon import SPANWATCH

ROWS = ["pass;pass"] * 30 + ["pass;fail"] * 14 + ["fail;pass"] + ["fail;fail"] * 5
SHEET = "Critic pilot;;\ntask;baseline;intervention\n" + "".join(f"{n};{row}\n" for n, row in enumerate(ROWS))


def pilot(*options):
    return CliRunner().invoke(build_app(["pilot"]), ["pilot", "-", *options], input=SHEET, catch_exceptions=False)


def test_json_is_one_line_and_harm_is_not_an_error():
    done = pilot("--format", "json")
    expected = {
        "failure_rate": 6 / 50,
        "recovery_rate": 1 / 6,
        "disruption_rate": 14 / 44,
        "threshold": 21 / 32,
        "delta": -0.26,
        "verdict": "harms",
    }
    (line,) = done.stdout.splitlines()
    assert {name: json.loads(line)[name] for name in expected} == approx(expected)
    assert done.exit_code == 0


def test_text_leads_with_the_verdict():
    assert pilot().stdout.startswith("Verdict: harms (50 tasks)\nSuccess changes by -26.0 points")


def test_a_bad_row_gives_status_2_and_no_result():
    done = subprocess.run([*SPANWATCH, "pilot", "-"], input=SHEET + "7;pass;pass\n", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert "row 53: task '7' is a duplicate of row 10" in done.stderr
