from spanwatch.edges.notify.webhook import signature
from spanwatch.secrets import Secret
from tests.edges.notify.alerts import TRACE, alert, firing, resolved, updated
from tests.edges.notify.stand_ins import SIGNING_KEY, Webhook


def test_the_signature_matches_the_standard_webhooks_test_vector():
    secret = Secret("test", "whsec_" + "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
    signed = signature(secret, "msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, b'{"test": 2432232314}')
    assert signed == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


async def test_the_body_is_the_public_alert_with_links(listen, delivery):
    hook = await listen(Webhook)
    sender = delivery(
        webhook_url=hook.url, webhook_secret=SIGNING_KEY, trace_url_template="https://t.example.com/{trace_id}"
    )
    await sender.deliver(firing(alert()))
    [body] = hook.accepted
    assert (body["version"], body["status"], body["agent"], body["environment"]) == (1, "firing", "a", "production")
    assert body["links"]["traces"] == [f"https://t.example.com/{TRACE}"]


async def test_a_late_retry_keeps_its_id_and_is_signed_afresh(listen, delivery):
    hook = await listen(Webhook)
    hook.fail(503, Retry_After="900")
    sender = delivery(webhook_url=hook.url, webhook_secret=SIGNING_KEY)
    await sender.deliver(firing(alert()), updated(alert()), resolved(alert()))
    ids = [headers["webhook-id"] for headers in hook.headers]
    assert len(hook.accepted) == len(set(ids)) == 3
    assert ids[0] == ids[1]


async def test_a_rotated_secret_file_is_used_without_a_restart(listen, delivery, tmp_path):
    hook, file = await listen(Webhook), tmp_path / "key"
    file.write_text("the old key\n")
    sender = delivery(webhook_url=hook.url, webhook_secret_file=file)
    file.unlink()
    await sender.deliver(firing(alert()), attempts=1)
    file.write_text(SIGNING_KEY + "\n")
    await sender.deliver()
    assert len(hook.attempts) == len(hook.accepted) == 1


async def test_a_url_is_requested_exactly_as_written(listen, delivery):
    hook = await listen()
    await delivery(webhook_url=hook.url + "run?sp=%2Fhooks%2F1&sig=a%3D").deliver(firing(alert()))
    assert hook.targets == ["/run?sp=%2Fhooks%2F1&sig=a%3D"]


async def test_a_proxy_is_used_except_for_loopback(listen, delivery, monkeypatch):
    proxy, local = await listen(), await listen()
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "other.test")
    await delivery(webhook_url="http://hooks.test/alerts").deliver(firing(alert()), attempts=1)
    await delivery(webhook_url=local.url).deliver(firing(alert()), attempts=1)
    assert [headers["Host"] for headers in proxy.headers] == ["hooks.test"]
    assert len(local.accepted) == 1
