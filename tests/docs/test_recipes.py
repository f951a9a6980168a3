"""Each recipe of docs/recipes.md is checked and tested as its reader would."""

import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from spanwatch.cli.main import build_app
from tests.support.programs import ROOT

RECIPES = dict(re.findall(r"^## (.*?)\n.*?```yaml\n(.*?)```", (ROOT / "docs" / "recipes.md").read_text(), re.M | re.S))
TESTS = Path(__file__).with_name("recipes.test.yaml")


@pytest.mark.parametrize("heading", RECIPES)
def test_a_recipe_does_what_it_says(heading, tmp_path):
    (path := tmp_path / "my.yaml").write_text(RECIPES[heading])
    for words in (["check", "--strict", path], ["test", TESTS, "--rules", path, "--only", heading]):
        result = CliRunner().invoke(build_app(["rules"]), ["rules", *map(str, words)], catch_exceptions=False)
        assert result.exit_code == 0, result.stdout
