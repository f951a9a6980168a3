from msgspec.structs import replace

from spanwatch.pipeline.alerts.model import Alert, AlertEvent
from spanwatch.runtime.replay.comparison import compare
from spanwatch.tools.reports.alerts_text import describe_comparison
from spanwatch_detectors.facts import AgentKey


def fired(at, rule="storm", detector="retry_storm", agent="support", lasting=1000, severity="warning", **fields):
    alert = Alert(
        id=f"{agent}{rule}{at}",
        rule=rule,
        detector=detector,
        detectors=(detector,),
        severity=severity,
        agent=AgentKey(agent),
        labels={"alertname": rule, "severity": severity},
        task_types=(),
        headline="Retries rose.",
        summary="Retries rose.",
        trace_ids=(),
        since=at - 100,
        fired_at=at,
        resolved_at=at + lasting,
        **fields,
    )
    return AlertEvent("resolved", at + lasting, alert)


def changes(old, new):
    return [(difference.kind, difference.delay) for difference in compare(old, new).differences]


def test_the_same_alerts_are_only_counted():
    comparison = compare([fired(1000)], [fired(1000)])
    assert (comparison.differences, comparison.unchanged) == ([], 1)


def test_an_alert_that_moves_is_delayed_or_earlier():
    assert changes([fired(1000), fired(9000)], [fired(1300), fired(8900)]) == [("delayed", 300), ("earlier", -100)]


def test_alerts_at_other_times_are_other_incidents():
    assert changes([fired(1000)], [fired(5000)]) == [("removed", None), ("added", None)]


def test_alerts_of_other_agents_or_detectors_are_other_incidents():
    new = [fired(1001, agent="billing"), fired(1002, "swap", "model_change")]
    assert changes([fired(1000)], new) == [("removed", None), ("added", None), ("added", None)]


def test_a_renamed_rule_is_paired_by_its_detector():
    assert changes([fired(1000)], [fired(1060, "refund-retries")]) == [("delayed", 60)]


def test_a_shadow_rule_beside_the_old_one_is_added():
    assert changes([fired(1000)], [fired(900, "trial", shadow=True), fired(1000)]) == [("added", None)]


def test_a_change_of_severity_is_described():
    lines = list(describe_comparison(compare([fired(1000)], [fired(1000, severity="info")])))
    assert lines[:2] == ["1970-01-01 00:16:40Z  CHANGED   info      support  storm", "    Was warning."]


def test_an_alert_that_spans_two_earlier_ones_is_paired_with_the_nearer():
    old = [fired(100), fired(5000)]
    new = AlertEvent("firing", 5300, replace(fired(5300).alert, since=0))
    assert changes(old, [new]) == [("removed", None), ("delayed", 300)]
