import re

from spanwatch.tools.rule_tests import model
from tests.support.programs import ROOT

GUIDE = (ROOT / "docs" / "tuning.md").read_text()


def test_the_example_in_the_guide_passes(rules, tmp_path):
    [example] = re.findall(r"```yaml\n(.*?)```", GUIDE, re.S)
    (tmp_path / "guide.test.yaml").write_text(example)
    result = rules("test", "guide.test.yaml")
    assert result.exit_code == 0, result.stdout


def test_the_guide_names_every_key():
    keys = {key for kind in (model.Step, model.Call, model.Variant, model.Expectation) for key in kind.model_fields}
    assert {key for key in keys if not re.search(rf"`{key}[`:]", GUIDE)} == set()
