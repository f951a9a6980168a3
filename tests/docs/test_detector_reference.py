"""docs/rules.md against the code."""

import re
from pathlib import Path
from typing import get_args

import pytest

from spanwatch.pipeline.alerts.model import Resolution
from spanwatch.rules.model import RESERVED_LABELS, Match, Price, Rule, RuleSet, Threshold
from spanwatch.rules.phrases import Phrases
from spanwatch.rules.policy import Policy
from spanwatch.rules.reading import Mapping, SpanMapping, ToolSettings
from spanwatch.rules.signals import CustomSignal
from spanwatch.tools.rule_tests.check import lint
from tests.support.rules import parse_rules

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "rules.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def section(heading, page=PAGE):
    return page.partition(f"## {heading}\n")[2].partition("\n## ")[0]


def quoted(text):
    return set(re.findall(r"`(\w+)[`:]", text))


def rows(heading, page=PAGE):
    return dict(re.findall(r"^\| (`.*?) \|(.*)", section(heading, page), re.MULTILINE))


def keys(model):
    return {field.alias or name for name, field in model.model_fields.items()}


@pytest.mark.parametrize(
    ("heading", "model"),
    [("Keys of a file", RuleSet), ("Keys of a rule", Rule), ("Signals", CustomSignal), ("Thresholds", Threshold)],
)
def test_a_table_has_exactly_the_keys_of_its_model(heading, model):
    assert quoted(" ".join(rows(heading))) == keys(model)


@pytest.mark.parametrize(
    ("key", "model"),
    [
        ("mapping", Mapping),
        ("tools", ToolSettings),
        ("summaries", Phrases),
        ("prices", Price),
        ("match", Match),
        ("threshold", Threshold),
    ],
)
def test_the_row_of_a_section_names_its_keys(key, model):
    assert keys(model) <= quoted((rows("Keys of a file") | rows("Keys of a rule"))[f"`{key}`"])


@pytest.mark.parametrize(
    ("page", "heading", "model"),
    [("policies.md", "Keys", Policy), ("stacks.md", "A vocabulary of your own", SpanMapping)],
)
def test_the_pages_that_it_links_to_name_the_remaining_keys(page, heading, model):
    assert keys(model) <= quoted(section(heading, (DOCS / page).read_text()))


def test_every_label_and_resolution_is_explained():
    # Rule files of 0.1.0 may have labels with these names, so they are not reserved.
    labels = RESERVED_LABELS | {"dependency", "occurrence"}
    assert quoted(" ".join(rows("Incidents"))) == labels | set(get_args(Resolution))


@pytest.mark.parametrize("example", blocks("yaml")[:-1])
def test_an_example_loads_without_a_warning(example):
    assert list(lint(parse_rules(example))) == []
