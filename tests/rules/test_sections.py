"""The sections `signals`, `overrides` and `maintenance`, thresholds, and the help that their errors give."""

import pytest

from spanwatch.rules.base import nearest
from spanwatch.rules.document import Document, DocumentError
from spanwatch.rules.loader import combine
from spanwatch_detectors.facts import AgentKey
from tests.support.rules import parse_rules

SIGNAL = "signals: [{name: hits, attribute: app.hits}]"


def threshold(keys):
    return f"rules: [{{name: mine, detector: run_duration, threshold: {{{keys}}}}}]"


def attribute(keys):
    return f"rules: [{{name: mine, detector: policy, policy: {{attributes: {{attribute: a, {keys}}}}}}}]"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("signals: [{name: tool_calls, attribute: a}]", "is already a detector"),
        ("signals: [{name: a, attribute: a}, {name: a, attribute: b}]", "declared twice"),
        ("signals: [{name: my-hits, attribute: a}]", "only letters from A to Z, digits and underscores"),
        ("signals: [{name: a, attribute: a, equals: []}]", "at least one value"),
        ("signals: [" + ", ".join(f"{{name: s{n}, attribute: a}}" for n in range(33)) + "]", "at most 32"),
        ("rules: [{name: my rule, detector: trap}]", "digits, underscores, dots and hyphens"),
        ("rules: [{name: mine, detector: weather}]", "choose from policy, trap"),
        (threshold("over: 1h, runs: 5, above: 1"), "takes the place of 'runs'"),
        (threshold("over: 1h, band: 10%"), "neither 'over' nor 'of'"),
        (threshold("over: 90d, above: 1"), "from 1s to 31d"),
        (threshold("of: p75, above: 1"), "is not one of mean, sum, max, p50"),
        (attribute(""), "needs 'min', 'max', 'allowed' or 'forbidden'"),
        (attribute("allowed: x, per_run: sum"), "'per_run' goes with"),
        ("overrides: [{match: {agent: a}}]", "needs a key to change"),
        ("overrides: [{rules: retry_strom, severity: info}]", "did you mean 'retry_storm'?"),
        ("overrides: [{min_step: 3}]", "needs 'rules'"),
        ("maintenance: [{from: 2027-01-09T22:00:00, until: 2027-01-10T02:00:00Z}]", "needs a time zone"),
        ("maintenance: [{from: 2027-01-10T02:00:00Z, until: 2027-01-09T22:00:00Z}]", "must be later"),
    ],
)
def test_a_mistake_is_named_with_its_line(text, message):
    with pytest.raises(DocumentError, match=r"^rules:2: ") as error:
        parse_rules(f"version: 1\n{text}")
    assert message in str(error.value)


def test_a_rule_may_name_the_signal_of_a_later_file():
    texts = ["rules: [{name: mine, detector: hits}]", SIGNAL]
    assert "hits" in combine(Document.parse(f"version: 1\n{text}", "rules") for text in texts).detectors


@pytest.mark.parametrize("start", ["2027-01-09T22:00:00Z", "'2027-01-09T23:00+01:00'", "2027-01-09 17:00:00-05:00"])
def test_a_maintenance_window_is_for_its_runs_and_its_time(start):
    rules = parse_rules(
        f"version: 1\nmaintenance: [{{match: {{agent: a}}, from: {start}, until: 2027-01-10T02:00:00Z}}]"
    )
    begins = 1_799_532_000
    times = (begins - 1, begins, begins + 4 * 3600)
    assert [rules.in_maintenance(AgentKey("a"), at) for at in times] == [False, True, False]
    assert not rules.in_maintenance(AgentKey("b"), begins)


@pytest.mark.parametrize(
    ("word", "hint"),
    [
        ("fired", "did you mean 'firing'?"),
        ("Resloved", "did you mean 'resolved'?"),
        ("x", "choose from firing, resolved."),
    ],
)
def test_a_name_is_offered_only_if_it_is_near(word, hint):
    assert nearest(word, ["firing", "resolved"]) == hint
