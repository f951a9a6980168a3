import pytest

from spanwatch.rules.document import Document
from spanwatch.rules.loader import load_rules, rule_files
from spanwatch.tools.rule_tests.model import Suite
from tests.support.programs import ROOT

EXAMPLES = rule_files(ROOT / "rules" / "examples")


def expected(path):
    suite = Document.read(path.with_suffix(".test.yaml")).validate(Suite)
    return [each for case in suite.tests for step in case.steps for each in step.expect]


def test_the_default_pack_passes_its_tests(rules):
    result = rules("test")
    assert result.exit_code == 0, result.stdout


def test_every_detector_of_the_default_pack_is_expected_to_fire():
    tested = {name for each in expected(ROOT / "rules" / "default.yaml") for name in each.detector}
    assert tested == {rule.detector for rule in load_rules().enabled}


@pytest.mark.parametrize("pack", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_passes_its_tests(rules, pack):
    result = rules("test", pack)
    assert result.exit_code == 0, result.stdout


@pytest.mark.parametrize("pack", [ROOT / "rules" / "default.yaml", *EXAMPLES], ids=lambda path: path.stem)
def test_a_pack_draws_no_warning(rules, pack):
    result = rules("check", "--strict", pack)
    assert result.exit_code == 0, result.stdout
