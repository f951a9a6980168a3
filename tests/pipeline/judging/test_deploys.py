"""New versions, canaries and tenants."""

from msgspec.structs import replace

from spanwatch.pipeline.judging.inputs import Accept
from tests.support.judging import AGENT, STORM, changed, more_tokens, on_model, slower, sometimes, warm

V2, V3 = changed(version="2.0"), changed(version="3.0")
BY_TENANT = "name: token_usage, split_by: tenant"


def test_a_harmless_deploy_is_noted_and_does_not_page():
    world = warm().play(150, V2, changed(prompt=2))
    assert world.pages == []
    (note,) = world.notes
    assert "agent version changed from 1.0 to 2.0" in note.summary
    assert "system prompt changed" in note.summary
    assert world.judge.firing() == []


def test_a_new_version_is_judged_against_the_old_baseline_and_blamed():
    (alert,) = warm().play(30, V2, more_tokens(3)).pages
    assert "A deploy preceded this" in alert.summary
    assert alert.changes[0].new == "2.0"


def test_a_five_percent_canary_is_not_diluted():
    world = warm().play(600, sometimes(0.05, V2, more_tokens(2.5)))
    assert [alert.rule for alert in world.pages] == ["token_usage"]
    assert "on the runs of version 2.0" in world.pages[0].headline
    assert world.resolutions == []


def test_a_canary_prompt_is_judged_on_its_own_runs():
    (alert,) = warm().play(300, sometimes(0.1, changed(prompt=2), more_tokens(2.5))).pages
    assert "on the runs of prompt 00000002" in alert.headline


def test_the_alert_of_a_withdrawn_canary_resolves():
    assert warm().play(150, sometimes(0.2, V2, more_tokens(3))).play(200).resolutions == ["recovered"]


def test_a_rollback_resolves_the_alert():
    assert warm().play(40, V2, more_tokens(3)).play(80).resolutions == ["recovered"]


def test_a_rule_can_lower_the_severity_after_a_deploy():
    rule = "name: token_usage, severity_after_deploy: info"
    world = warm(rule).play(40, V2, more_tokens(3))
    assert world.pages == []
    assert "token_usage" in {note.rule for note in world.notes}
    assert len(warm(rule).play(40, more_tokens(3)).pages) == 1


def test_a_shift_long_after_a_deploy_has_its_full_severity():
    world = warm("name: token_usage, severity_after_deploy: info").play(250, V2)
    assert len(world.play(30, V2, more_tokens(3)).pages) == 1


def test_a_model_that_a_deploy_asks_for_is_the_deploys_doing():
    rule = "name: model_change, severity_after_deploy: info"
    assert warm(rule).play(5, V2, on_model("small-2026-01", "small")).pages == []
    assert len(warm(rule).play(5, V2, on_model("large-2026-02")).pages) == 1


def test_accepting_a_version_resolves_its_alert_for_good():
    world = warm().play(60, V2, more_tokens(3)).send(Accept(agent=AGENT, version="2.0"))
    world.play(200, V2, more_tokens(3)).play(100, V3, more_tokens(3))
    assert (len(world.pages), world.resolutions) == (1, ["accepted"])


def test_a_pipeline_can_accept_a_version_before_it_runs():
    assert warm().send(Accept(agent=AGENT, version="2.0")).play(150, V2, more_tokens(3)).pages == []


def test_accepting_a_version_accepts_no_other_version():
    world = warm().send(Accept(agent=AGENT, version="2.0")).play(40, V3, more_tokens(3))
    assert len(world.pages) == 1


def test_accepting_a_canary_leaves_the_incumbent_under_watch():
    canary = sometimes(0.2, V2, more_tokens(3))
    world = warm().play(150, canary).send(Accept(agent=AGENT, version="2.0")).play(150, canary)
    assert world.firing == []
    assert len(world.play(30, more_tokens(3)).firing) == 1


def test_a_plain_accept_of_a_canarys_alert_holds_through_the_rollout():
    world = warm().play(150, sometimes(0.2, V2, more_tokens(3))).send(Accept(agent=AGENT))
    world.play(150, sometimes(0.2, V2, more_tokens(3))).play(100, V2, more_tokens(3))
    assert (len(world.pages), world.resolutions) == (1, ["accepted"])


def test_accepting_a_version_does_not_accept_a_fault_that_came_before_it():
    world = warm().play(40, slower(4)).send(Accept(agent=AGENT, version="2.0"))
    world.play(200, V2, more_tokens(3), slower(4))
    assert [item.rule for item in world.firing[0].evidence if not item.is_over] == ["run_duration"]
    world.play(100, V2, more_tokens(3))
    assert (len(world.pages), world.firing) == (1, [])


def tenants(*names):
    return lambda run, rng: replace(run, splits={"tenant": rng.choice(names)})


def for_tenant(name, change):
    return lambda run, rng: change(run, rng) if run.splits["tenant"] == name else run


def test_a_split_rule_judges_each_tenant_against_itself():
    large = for_tenant("a", more_tokens(5))
    world = warm(BY_TENANT, usual=[tenants("a", "b", "c"), large], runs=240)
    assert world.play(100, tenants("a"), large).pages == []
    (alert,) = world.play(100, tenants("a", "b", "c"), large, for_tenant("b", more_tokens(3))).pages
    assert alert.labels["split"] == "tenant=b"
    assert "for tenant=b" in alert.headline


def test_tenants_share_the_agents_budget():
    def threshold(names):
        return warm(BY_TENANT, usual=[tenants(*names)], runs=300).rule("token_usage").threshold

    # Each tenant has a fraction of the runs and of the budget, so the threshold stays about where it was.
    assert threshold("abcdefghij") > threshold("a") - 0.7


def test_accepting_one_tenants_alert_keeps_the_baselines_of_the_others():
    world = warm(BY_TENANT, usual=[tenants("a", "b")], runs=200).play(20, tenants("a"), more_tokens(3))
    world.send(Accept(agent=AGENT)).play(20, tenants("b"), more_tokens(3))
    assert [alert.labels["split"] for alert in world.pages] == ["tenant=a", "tenant=b"]


def test_a_fault_in_a_canary_and_one_in_the_incumbent_are_both_seen():
    world = warm().play(150, sometimes(0.2, V2, more_tokens(3))).play(30, sometimes(0.2, V2, more_tokens(3)), STORM)
    assert "retry_storm" in {detector for alert in world.firing for detector in alert.detectors}
