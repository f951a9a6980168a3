from email.utils import formatdate
from itertools import pairwise

import pytest
from structlog.testing import capture_logs

from spanwatch.edges.notify.outbox import Outbox
from spanwatch.edges.notify.transport import seconds_to_wait
from tests.edges.notify.alerts import NOW, alert, firing, resolved, updated
from tests.edges.notify.stand_ins import HANG, HANG_UP, Slack
from tests.support.programs import free_port

A, B = alert("a"), alert("b")


def transitions(receiver):
    return [(body["id"], body["status"]) for body in receiver.accepted]


@pytest.mark.parametrize("failure", [408, 429, 500, 502, 503, HANG_UP])
async def test_a_passing_failure_loses_nothing_and_keeps_the_order(listen, delivery, failure):
    hook = await listen()
    hook.fail(failure, times=2)
    sender = delivery(webhook_url=hook.url)
    await sender.deliver(firing(A), updated(A), resolved(A))
    assert transitions(hook) == [("a", "firing"), ("a", "updated"), ("a", "resolved")]
    assert sender.metric("notification_failures_total", receiver="webhook") == 2
    assert sender.metric("notifications_sent_total", receiver="webhook") == 3


async def test_pauses_double_up_to_a_minute(listen, delivery):
    hook = await listen()
    hook.fail(503, times=9)
    await delivery(webhook_url=hook.url).deliver(firing(A))
    pauses = [later - earlier for earlier, later in pairwise(hook.attempts)]
    assert pauses == pytest.approx([1, 2, 4, 8, 16, 32, 60, 60, 60], rel=0.201)


async def test_retry_after_is_obeyed(listen, delivery):
    hook = await listen()
    hook.fail(429, Retry_After="120")
    await delivery(webhook_url=hook.url).deliver(firing(A))
    assert hook.attempts == [NOW, NOW + 120]


@pytest.mark.parametrize(
    ("header", "seconds"),
    [(formatdate(NOW + 90, usegmt=True), 90), ("-5", 0), ("nan", 0), ("soon", 0), ("99999999", 3600), (None, 0)],
)
def test_retry_after_may_be_a_date_or_nonsense(header, seconds):
    assert seconds_to_wait(header, NOW) == seconds


async def test_a_rejected_message_is_counted_and_the_next_is_sent(listen, delivery):
    hook = await listen()
    hook.fail(400)
    sender = delivery(webhook_url=hook.url)
    await sender.deliver(firing(A), firing(B))
    assert transitions(hook) == [("b", "firing")]
    assert sender.metric("notifications_dropped_total", receiver="webhook", reason="rejected") == 1


async def test_a_redirect_is_not_followed(listen, delivery):
    hook, elsewhere = await listen(), await listen()
    hook.fail(307, Location=elsewhere.url)
    await delivery(webhook_url=hook.url).deliver(firing(A))
    assert (len(hook.attempts), elsewhere.attempts) == (1, [])


async def test_an_alert_that_keeps_breaking_the_receiver_lets_others_pass(listen, delivery):
    hook = await listen()
    hook.fail(500, times=3)
    await delivery(webhook_url=hook.url).deliver(firing(A), resolved(A), firing(B))
    assert transitions(hook) == [("b", "firing"), ("a", "firing"), ("a", "resolved")]


async def test_what_a_dead_receiver_missed_is_delivered_after_a_restart(listen, delivery, clock):
    port = free_port()
    before = delivery(webhook_url=f"http://127.0.0.1:{port}/")
    await before.deliver(firing(A), resolved(A), attempts=3)
    assert before.metric("notifications_pending", receiver="webhook") == 2
    assert before.metric("notification_oldest_pending_seconds", receiver="webhook") == clock.now - NOW
    hook = await listen(port=port)
    after = delivery(webhook_url=hook.url)
    after.outbox.restore(before.outbox.snapshot())
    await after.deliver()
    assert transitions(hook) == [("a", "firing"), ("a", "resolved")]


async def test_a_hanging_receiver_delays_no_other(listen, delivery, monkeypatch):
    monkeypatch.setattr("spanwatch.edges.notify.dispatcher.DRAIN_SECONDS", 0.2)
    slack, hook = await listen(Slack), await listen()
    slack.fail(HANG)
    sender = delivery(slack_webhook_url=slack.url, webhook_url=hook.url, notify_timeout=3600)
    await sender.dispatcher.start()
    sender.add(firing(A))
    await slack.until(lambda: slack.attempts)
    sender.add(firing(B))
    await hook.until(lambda: len(hook.accepted) == 2)
    assert sender.outbox.waiting("slack") == 2
    await sender.dispatcher.stop()


async def test_a_request_that_hangs_is_given_up_and_tried_again(listen, delivery):
    hook = await listen()
    hook.fail(HANG)
    with capture_logs() as logs:
        await delivery(webhook_url=hook.url, notify_timeout=0.3).deliver(firing(A))
    assert ("a", "firing") in transitions(hook)
    assert "no answer within 0.3 s" in [entry.get("reason") for entry in logs]


async def test_overflow_is_counted(delivery):
    sender = delivery(webhook_url=f"http://127.0.0.1:{free_port()}/", outbox_limit=2)
    sender.add(*(firing(alert(f"{n}")) for n in range(5)))
    assert sender.metric("notifications_pending", receiver="webhook") == 2
    assert sender.metric("notifications_dropped_total", receiver="webhook", reason="overflow") == 3


async def test_a_shadow_alert_is_logged_and_never_sent(listen, delivery):
    hook, manager = await listen(), await listen()
    with capture_logs() as logs:
        await delivery(webhook_url=hook.url, alertmanager_urls=manager.url).deliver(firing(alert(shadow=True)))
    assert hook.attempts == manager.attempts == []
    assert [(entry["event"], entry["shadow"]) for entry in logs] == [("alert firing", True)]


def test_transitions_are_logged_without_any_receiver(delivery):
    sender = delivery()
    with capture_logs() as logs:
        sender.add(firing(alert(summary="one\n\x1b[2Jtwo")), resolved(A))
    assert [entry["event"] for entry in logs] == ["alert firing", "alert resolved"]
    assert logs[0]["summary"] == r"one \x1b[2Jtwo"
    assert sender.outbox.pending == 0


async def test_nothing_leaves_an_outbox_that_is_detached_or_no_longer_ours(listen, delivery):
    hook, manager = await listen(), await listen()
    sender = delivery(webhook_url=hook.url, alertmanager_urls=manager.url)
    sender.add(firing(A))
    sender.dispatcher.detach(sender.outbox)
    lost = Outbox()
    sender.dispatcher.attach(lost, allowed=lambda: False)
    lost.add([firing(B)], NOW)
    await sender.deliver()
    assert hook.attempts == manager.attempts == []
    assert sender.outbox.pending == lost.pending == 2
