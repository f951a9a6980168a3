import json
import re

import pytest
from structlog.testing import capture_logs

from tests.edges.notify.alerts import TRACE, alert, firing, hostile, resolved, updated
from tests.edges.notify.stand_ins import Slack

LINKS = {"external_url": "https://watch.example.com", "trace_url_template": "https://t.example.com/?a=1&id={trace_id}"}


@pytest.fixture
async def slack(listen, delivery):
    receiver = await listen(Slack)
    receiver.deliver = delivery(slack_webhook_url=receiver.url, **LINKS).deliver
    return receiver


async def test_a_message_says_what_moved_what_changed_and_where_to_look(slack):
    await slack.deliver(firing(alert()))
    [message] = slack.accepted
    assert message["text"] == "Warning: a (production): lookup_order keeps timing out."
    for fact in ("rose from 0.1 to 2.4", "could not verify", "Version 1.4 replaced 1.3", "tool's upstream", "refund"):
        assert fact in json.dumps(message["blocks"])
    assert Slack.controls(message) == [
        f"https://t.example.com/?a=1&amp;id={TRACE}|Trace 4bf92f35",
        "https://watch.example.com/runbook#retry_storm|Runbook",
        "https://watch.example.com/alerts/a|Details",
    ]


async def test_an_incident_is_two_messages_however_often_it_is_updated(slack):
    await slack.deliver(firing(alert()), updated(alert()), resolved(alert()))
    assert [message["text"].split(":")[0] for message in slack.accepted] == ["Warning", "Resolved"]


async def test_a_drill_is_marked(slack):
    await slack.deliver(firing(alert(drill="d1")))
    assert "[DRILL]" in slack.accepted[0]["text"]
    assert slack.accepted[0]["blocks"][0]["text"]["text"].startswith("[DRILL]")


async def test_agent_text_makes_no_mention_and_no_link(slack):
    await slack.deliver(firing(hostile("<!channel> <https://evil.example|click>")))
    controls = Slack.controls(slack.accepted[0])
    assert len(controls) == 7
    assert all(control.startswith(("https://t.example.com/", "https://watch.example.com/")) for control in controls)


@pytest.mark.parametrize("text", ["&" * 9000, "x" + "&" * 9000, "🙂" * 9000, "\x00\ud800" * 9000, ""], ids=range(5))
async def test_any_text_fits_the_limits_with_its_entities_whole(slack, text):
    await slack.deliver(firing(hostile(text)))
    [message] = slack.accepted
    assert not re.search(r"&(?!amp;|lt;|gt;)", message["text"])


async def test_a_burst_keeps_to_one_message_a_second(slack):
    await slack.deliver(*(firing(alert(f"{n}")) for n in range(5)))
    assert len(slack.attempts) == len(slack.accepted) == 5


@pytest.mark.parametrize(
    ("status", "cause"),
    [(400, "invalid_payload"), (403, "action_prohibited"), (404, "channel_not_found"), (410, "channel_is_archived")],
)
async def test_a_refusal_is_logged_with_its_cause_and_not_retried(slack, status, cause):
    slack.fail(status, cause)
    with capture_logs() as logs:
        await slack.deliver(firing(alert()))
    assert len(slack.attempts) == 1
    assert logs[-1]["reason"] == f"HTTP {status} {cause}"
