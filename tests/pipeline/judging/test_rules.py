"""What the keys of a rule do, and what a reload keeps."""

from msgspec.structs import replace

from spanwatch_detectors.facts import ErrorKind
from tests.support.judging import STORM, World, failing, more_tokens, on_model, only, slower, warm

EXEMPT = "name: mine, detector: retry_storm, exempt_tools: search"
NO_SILENCE = "name: silence, enabled: false"


def test_a_rule_sees_only_the_task_types_that_it_matches():
    rule = "name: token_usage, match: {task_type: ref*}"
    assert warm(rule).play(60, only("faq", more_tokens(3))).pages == []
    assert warm(rule).play(60, more_tokens(3)).pages[0].task_types == ("refund",)


def test_a_rule_leaves_alone_what_it_excludes():
    assert warm("name: token_usage, exclude: {environment: prod*}").play(40, more_tokens(3)).pages == []


def test_a_rule_does_not_see_an_exempt_tool():
    world = warm(EXEMPT, defaults="false")
    assert world.play(60, only("faq", STORM)).pages == []
    assert world.play(60, STORM).pages[0].labels["cause"] == "get_order"


def test_labels_runbook_and_advice_travel_with_the_alert():
    rule = "name: token_usage, labels: {team: cost}, runbook: 'https://example.com/r', advice: Look."
    (alert,) = warm(rule).play(30, more_tokens(3)).pages
    assert (alert.labels["team"], alert.runbook, alert.advice) == ("cost", "https://example.com/r", "Look.")


def test_a_smaller_budget_raises_the_threshold():
    strict, lax = (warm(false_pages_per_year=budget).rule("tool_calls").threshold for budget in (0.01, 1))
    assert 4 < strict - lax < 5


def test_a_shadow_rule_records_its_alert_apart():
    world = warm("name: token_usage, mode: shadow").play(40, more_tokens(3)).play(40, more_tokens(3), slower(4))
    assert [(alert.rule, alert.shadow) for alert in world.firing] == [("token_usage", True), ("run_duration", False)]


def test_a_shadow_rule_changes_nothing_for_the_others():
    def sent(*rules):
        world = warm(*rules).play(100, more_tokens(1.2)).play(40, STORM).play(60)
        return [event for event in world.events if not event.alert.shadow]

    assert sent("name: keen, detector: token_usage, mode: shadow, min_change: 1%") == sent() != []


def test_a_shadow_rule_added_later_starts_with_the_baseline():
    world = warm().reload("name: mine, detector: token_usage, mode: shadow").play(1)
    assert world.rule("mine").state == "watching"


def test_a_shadow_rule_keeps_its_own_baseline_when_it_goes_live():
    world = warm(f"{EXEMPT}, mode: shadow").reload(EXEMPT)
    assert world.rule("mine").state == "watching"


def test_a_reload_keeps_baselines_and_alerts():
    world = warm().play(30, more_tokens(3)).reload("name: token_usage, for: 5m", "name: mine, detector: run_duration")
    assert world.play(1, more_tokens(3)).rule("mine").state == "watching"
    assert (len(world.firing), world.resolutions) == (1, [])
    assert world.play(80).resolutions == ["recovered"]


def test_the_alert_of_a_disabled_rule_resolves():
    world = warm().play(30, more_tokens(3)).reload("name: token_usage, enabled: false")
    assert world.resolutions == ["rule_removed"]


def test_raising_min_change_above_a_firing_shift_resolves_it():
    world = warm().play(60, more_tokens(2)).reload("name: token_usage, min_change: 150%").play(100, more_tokens(2))
    assert (len(world.pages), world.resolutions) == (1, ["rule_removed"])


def test_a_reload_does_not_announce_a_model_again():
    new = on_model("large-2026-02")
    assert len(warm().play(5, new).reload("name: model_change, advice: Look.").play(5, new).pages) == 1


def test_a_fixed_limit_needs_no_baseline_and_resolves():
    world = World("name: limit, detector: retry_storm, threshold: {above: 0.5, runs: 10}", defaults="false")
    (alert,) = world.play(10, STORM).pages
    assert "Retries per run reached 1 over the last 10 runs" in alert.headline
    assert world.play(20).resolutions == ["recovered"]


def test_a_mean_that_hovers_at_a_fixed_limit_does_not_flap():
    world = World("name: limit, detector: retry_storm, threshold: {above: 0.5, runs: 9}", defaults="false")
    for _ in range(40):
        world.play(1, STORM).play(1)
    assert (len(world.pages), world.resolutions) == (1, [])


def test_a_band_is_relative_to_the_baseline():
    world = warm("name: band, detector: token_usage, threshold: {band: 40%}", defaults="false")
    assert world.play(60, more_tokens(1.1)).pages == []
    assert "fell" in world.play(30, more_tokens(0.3)).pages[0].headline


def test_a_fixed_limit_that_always_fires_does_not_stop_other_rules_learning():
    world = warm("name: limit, detector: token_usage, severity: info, threshold: {above: 10, runs: 5}")
    assert [alert.rule for alert in world.play(20, failing(ErrorKind.PERMISSION)).pages] == ["permission_denied"]


def test_a_trap_run_stays_out_of_the_baseline():
    def trap(run, rng):
        return replace(run, trap=True, calls=(), input_tokens=10)

    assert warm(NO_SILENCE).play(100, trap).play(60).pages == []
