import pytest
from msgspec.structs import replace

from spanwatch.errors import UserError
from spanwatch.formatting import rfc3339
from spanwatch.pipeline.alerts.model import AlertEvent, Evidence
from spanwatch.pipeline.alerts.mutes import new_mute
from spanwatch.rules.maintenance import Maintenance
from tests.edges.notify.alerts import NOW, alert, firing, resolved, updated
from tests.edges.notify.stand_ins import ROUTING_KEY, PagerDuty, Slack

A, B = alert("a"), alert("b")


def window(start, end, **match):
    return Maintenance.model_validate({"match": match, "from": rfc3339(start), "until": rfc3339(end)})


def mute(sender, agent="a", seconds=600, **fields):
    made = new_mute(agent, seconds, sender.clock(), **fields)
    sender.outbox.put_mute(made, sender.clock())
    return made


def heard(hook):
    return [(body["id"], body["status"]) for body in hook.accepted]


@pytest.fixture
async def services(listen):
    return {
        "hook": await listen(),
        "manager": await listen(),
        "slack": await listen(Slack),
        "pd": await listen(PagerDuty),
    }


@pytest.fixture
def hook(services):
    return services["hook"]


@pytest.fixture
def start(services, delivery):
    hook, manager, slack, pagerduty = services.values()
    urls = {"webhook_url": hook.url, "alertmanager_urls": manager.url, "slack_webhook_url": slack.url}
    return lambda: delivery(**urls, pagerduty_url=pagerduty.url, pagerduty_routing_key=ROUTING_KEY)


@pytest.mark.parametrize("kind", ["mute", "maintenance"])
async def test_no_receiver_hears_of_an_alert_until_it_outlasts_its_silence_and_a_restart(services, hook, start, kind):
    before, after = start(), start()
    if kind == "mute":
        mute(before)
    else:
        before.outbox.muter.windows = after.outbox.muter.windows = [window(NOW - 100, NOW + 600, agent="a")]
    await before.deliver(firing(A), updated(A))
    after.outbox.restore(before.outbox.snapshot())
    assert [each.id for each in after.outbox.firing()] == ["a"]
    await after.wait(500, step=100)
    assert not any(service.attempts for service in services.values())
    await after.wait(100, step=100)
    assert all(service.accepted for service in services.values())
    assert [(body["status"], len(body["detectors"]), body["muted"]) for body in hook.accepted] == [("firing", 2, False)]


async def test_an_alert_that_begins_and_ends_in_a_mute_is_never_sent(services, start):
    sender = start()
    mute(sender)
    await sender.deliver(firing(A), resolved(A), resolved(A))
    await sender.wait(900, step=300)
    assert not any(service.attempts for service in services.values())


async def test_an_alert_that_paged_before_a_mute_stays_up_and_gets_its_acknowledgement_and_end(services, hook, start):
    sender = start()
    await sender.deliver(firing(A))
    mute(sender, seconds=3600)
    await sender.deliver(updated(A), firing(A))
    await sender.wait(600, step=60)
    assert heard(hook) == [("a", "firing")]
    assert services["manager"].attempts[-1] > NOW + 500
    await sender.deliver(AlertEvent("updated", NOW, replace(A, acknowledged=True)), resolved(A))
    assert [event["event_action"] for event in services["pd"].accepted] == ["trigger", "acknowledge", "resolve"]
    assert (heard(hook)[-1], len(services["slack"].accepted)) == (("a", "resolved"), 2)
    assert "resolution" in services["manager"].accepted[-1][0]["annotations"]


async def test_an_update_that_a_mute_held_back_follows_it_without_a_new_page(services, hook, start):
    sender = start()
    await sender.deliver(firing(A))
    mute(sender)
    await sender.deliver(updated(A))
    await sender.wait(600, step=600)
    assert (heard(hook), len(services["slack"].accepted)) == ([("a", "firing"), ("a", "updated")], 1)


async def test_a_mute_stops_what_is_already_queued(services, hook, start):
    sender = start()
    sender.add(firing(A), firing(B))
    mute(sender)
    await sender.wait(120, step=60)
    assert (heard(hook), services["pd"].open) == ([("b", "firing")], {"spanwatch-b"})
    assert {item["labels"]["agent"] for body in services["manager"].accepted for item in body} == {"b"}
    await sender.wait(600, step=600)
    assert heard(hook) == [("b", "firing"), ("a", "firing")]


async def test_removing_a_mute_sends_at_once_and_a_late_copy_does_not_bring_it_back(hook, start, clock):
    sender = start()
    made = mute(sender)
    await sender.deliver(firing(A))
    sender.outbox.put_mute(made.removed("kim", clock.now), clock.now)
    sender.outbox.put_mute(made, clock.now)
    await sender.deliver()
    assert (heard(hook), sender.outbox.muter.active(clock.now)) == ([("a", "firing")], [])


@pytest.mark.parametrize(
    ("ends_at", "sent"), [(NOW - 4000, []), (NOW - 100, ["firing", "resolved"]), (None, ["firing"])]
)
async def test_a_backlog_from_a_past_window_sends_only_what_outlasted_it(hook, start, ends_at, sent):
    sender, old = start(), alert(at=NOW - 5000)
    sender.outbox.muter.windows = [window(NOW - 7200, NOW - 3600)]
    await sender.deliver(firing(old))
    await sender.wait(5)
    if ends_at:
        sender.add(AlertEvent("resolved", ends_at, replace(old, resolved_at=ends_at, resolution="recovered")))
    await sender.wait(60, step=60)
    assert [status for _, status in heard(hook)] == sent


async def test_a_window_for_one_task_type_does_not_hide_an_alert_that_is_also_about_another(hook, start):
    sender = start()
    sender.outbox.muter.windows = [window(NOW - 100, NOW + 600, task_type="refund")]
    await sender.deliver(
        firing(A), firing(alert("b", task_types=("refund", "search"))), firing(alert("c", task_types=()))
    )
    assert heard(hook) == [("b", "firing"), ("c", "firing")]


@pytest.mark.parametrize(
    ("fields", "covers"),
    [
        ({"agent": "pay*"}, True),
        ({"agent": "pay[eu]"}, True),
        ({"agent": "pay"}, False),
        ({"agent": "*", "rule": "retry_storm", "environment": "prod*"}, True),
        ({"agent": "*", "rule": "cost"}, False),
        ({"agent": "*", "environment": "staging"}, False),
    ],
)
def test_what_a_mute_covers(fields, covers):
    assert new_mute(seconds=60, now=NOW, **fields).covers(alert("pay[eu]")) == covers


def showing(rule, current=1.0, **fields):
    return Evidence(
        rule=rule, detector=rule, text="", since=NOW, baseline=0.0, at_firing=1.0, current=current, **fields
    )


@pytest.mark.parametrize(
    ("evidence", "silencing"),
    [
        ([showing("token_usage"), showing("permission_denied")], "permission_denied"),
        ([showing("retry_storm"), showing("permission_denied")], "permission_denied"),
        ([showing("retry_storm"), showing("failed_runs")], "retry_storm"),
        ([showing("token_usage"), showing("own_signal")], "own_signal"),
        ([showing("cost"), showing("token_usage")], "cost"),
        ([showing("retry_storm", recovered=True), showing("run_duration", 0.1)], "retry_storm"),
        ([showing("retry_storm", recovered=True), showing("run_duration", 0.9)], "run_duration"),
    ],
)
def test_only_a_mute_of_the_likeliest_cause_holds_back_an_alert_of_several_rules(evidence, silencing):
    joined = replace(A, rule=evidence[0].rule, evidence=tuple(evidence))
    assert [item.rule for item in evidence if new_mute("a", 60, NOW, rule=item.rule).covers(joined)] == [silencing]


def test_a_mute_of_a_rule_that_is_over_does_not_hide_the_others():
    evidence = Evidence(rule="cost", detector="cost", text="", since=NOW), replace(A.evidence[0], recovered=True)
    assert not new_mute("a", 60, NOW, rule="retry_storm").covers(replace(A, evidence=evidence))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"agent": " "}, "needs an agent"),
        ({"seconds": float("nan")}, "at most 90 days"),
        ({"seconds": 91 * 86400}, "at most 90 days"),
        ({"comment": "x" * 1001}, "comment may have at most 1000"),
        ({"by": "\ud800"}, "author is not valid Unicode"),
    ],
)
def test_a_bad_mute_is_refused_with_its_cause(fields, cause):
    with pytest.raises(UserError, match=cause):
        new_mute(**{"agent": "a", "seconds": 60, "now": NOW} | fields)
