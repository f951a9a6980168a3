import json
import re

import pytest
from jsonschema import Draft202012Validator

from spanwatch.rules.document import Document
from tests.support.programs import ROOT


def errors(result, data):
    schema = json.loads(result.stdout)
    Draft202012Validator.check_schema(schema)
    return [error.message for error in Draft202012Validator(schema).iter_errors(data)]


@pytest.mark.parametrize("path", sorted((ROOT / "rules").rglob("*.yaml")), ids=lambda path: path.name)
def test_the_shipped_files_fit_their_schema(rules, path):
    options = ["--tests"] if path.name.endswith(".test.yaml") else []
    assert errors(rules("schema", *options), Document.read(path).data) == []


def test_an_override_needs_no_detector(rules):
    assert errors(rules("schema"), {"version": 1, "rules": [{"name": "tool_calls", "for": "2m"}]}) == []


@pytest.mark.parametrize("mistake", [{"detector": "retry_strom"}, {"sevrity": "info"}, {"for": "2 fortnights"}])
def test_a_mistake_does_not_fit(rules, mistake):
    assert errors(rules("schema"), {"version": 1, "rules": [{"name": "mine"} | mistake]})


def test_the_examples_of_the_manual_fit(rules):
    pages = "".join((ROOT / "docs" / f"{name}.md").read_text() for name in ("rules", "recipes", "policies"))
    result = rules("schema")
    for example in re.findall(r"```yaml\n(.*?)```", pages, re.DOTALL):
        # One example names plug-ins that are not installed here.
        if "detector: sudo" not in example:
            assert errors(result, Document.parse(example, "example").data) == []
