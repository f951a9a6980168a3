"""Rules and plug-ins that had the name of a later built-in detector first."""

import pytest

from spanwatch_detectors.registry import GIVE_WAY, detectors
from tests.support.judging import STORM, World, more_tokens, rules_of


def by_name(rules):
    return {rule.name: rule for rule in rules.rules}


@pytest.mark.parametrize("name", sorted(GIVE_WAY))
def test_a_rule_with_such_a_name_inherits_nothing_and_the_default_goes_on(name):
    rules = by_name(rules_of(f"name: {name}, detector: token_usage"))
    assert (rules[name].for_, rules[name].severity, rules[name].advice) == (0, "warning", None)
    assert rules[f"default-{name}"].detector == name


def test_such_a_rule_leads_its_alert_as_any_of_the_users_own_does():
    (alert,) = World("name: cost, detector: token_usage, for: 150s").play(60).play(20, more_tokens(3)).firing
    assert alert.evidence[0].rule == "cost"


@pytest.mark.parametrize("keys", ["", ", detector: cost"])
def test_the_default_rule_can_still_be_changed(keys):
    rules = by_name(rules_of(f"name: cost, min_change: 200%{keys}"))
    assert (rules["cost"].for_, rules["cost"].min_change, "default-cost" in rules) == (150, 2, False)


def test_a_plug_in_with_such_a_name_runs_only_under_the_users_rules(plug_in):
    plug_in("shift(name='refusals')")
    assert list(detectors())[-1] == "refusals"
    assert [rule for rule in rules_of().rules if rule.detector == "refusals"] == []
    world = World("name: refusals, detector: refusals", "name: retry_storm, enabled: false")
    assert by_name(world.rules)["refusals"].advice is None
    assert "uns with a retry rose" in world.play(60).play(20, STORM).firing[0].summary
