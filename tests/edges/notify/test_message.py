import json

from msgspec.structs import replace

from spanwatch.edges.notify.links import Links
from spanwatch.edges.notify.message import message_of
from spanwatch.pipeline.alerts.model import Action, AlertEvent
from tests.edges.notify.alerts import NOW, alert, firing
from tests.edges.notify.stand_ins import ROUTING_KEY, PagerDuty, Slack

MOVED = replace(alert().evidence[0], baseline=0.1, at_firing=2.4, current=5.5)


async def test_each_message_has_both_figures_and_the_command_that_accepts_this_alert(listen, delivery):
    services = slack, pagerduty, manager = await listen(Slack), await listen(PagerDuty), await listen()
    urls = {"slack_webhook_url": slack.url, "pagerduty_url": pagerduty.url, "alertmanager_urls": manager.url}
    sender = delivery(**urls, pagerduty_routing_key=ROUTING_KEY, external_url="https://example.com/watch/")
    await sender.deliver(firing(alert(id="0123abcd", evidence=(MOVED,))))
    for text in (json.dumps(service.accepted[0]) for service in services):
        assert "retry_storm: usually 0.1, at firing 2.4, now 5.5" in text
        assert "spanwatch alerts accept 0123abcd --url https://example.com/watch" in text


async def test_an_accepted_alert_has_not_recovered(listen, delivery):
    slack = await listen(Slack)
    evidence, actions = (replace(MOVED, resolution="accepted"),), (Action(kind="accept", by="kim", at=NOW),)
    accepted = alert(evidence=evidence, actions=actions, resolution="accepted", resolved_at=NOW)
    await delivery(slack_webhook_url=slack.url).deliver(firing(alert()), AlertEvent("resolved", NOW, accepted))
    assert slack.accepted[1]["text"].startswith("Resolved as accepted: ")
    message = message_of(accepted, Links())
    assert message.evidence[0].endswith("(accepted)")
    assert "by kim" in message.resolution
    assert "recovered" not in repr(message) + json.dumps(slack.accepted)


async def test_alertmanager_is_told_who_acknowledged(listen, delivery):
    manager = await listen()
    taken = alert(acknowledged=True, actions=(Action(kind="acknowledge", by="kim", at=NOW),))
    await delivery(alertmanager_urls=manager.url).deliver(firing(alert()), AlertEvent("updated", NOW, taken))
    assert manager.accepted[1][0]["annotations"]["acknowledged_by"] == "kim"
