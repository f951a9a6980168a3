import json
import socket
import ssl
import time
from datetime import datetime

import pytest
import trustme
from structlog.testing import capture_logs

from spanwatch.formatting import rfc3339
from tests.edges.notify.alerts import alert, firing, hostile, resolved, updated
from tests.edges.notify.stand_ins import HANG
from tests.support.alertmanager import alertmanager
from tests.support.daemon import fetch
from tests.support.programs import free_port, wait_for

A = alert("a")


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def posted(receiver):
    return [item for body in receiver.accepted for item in body]


@pytest.fixture
def headless(monkeypatch):
    """The addresses that `members.test` resolves to."""
    addresses, resolve = [], socket.getaddrinfo

    def lookup(host, *rest, **options):
        hosts = addresses if host == "members.test" else [host]
        if not hosts:
            raise socket.gaierror(socket.EAI_NONAME, "not known")
        return [found for each in hosts for found in resolve(each, *rest, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", lookup)
    return addresses


@pytest.mark.real
class TestWithRealAlertmanager:
    @pytest.fixture(autouse=True)
    def wall_clock(self, clock):
        clock.now = time.time()

    async def test_a_process_that_is_cut_off_repeats_only_alerts_of_spanwatch_that_nobody_repeats(
        self, tmp_path, delivery, clock
    ):
        orphan, over, cared_for = (alert(name, at=clock.now) for name in ("orphan", "over", "cared-for"))
        with alertmanager(tmp_path) as real:
            settings = {"alertmanager_urls": real.url, "alertmanager_min_duration": 0}
            clock.now -= 150
            await delivery(**settings).deliver(firing(orphan), firing(over), resolved(over))
            foreign = [{"labels": {"alertname": "Smoke", "agent": "hall"}, "endsAt": rfc3339(clock.now + 300)}]
            fetch(f"{real.url}/api/v2/alerts", json.dumps(foreign).encode(), {"Content-Type": "application/json"})
            clock.now += 100
            await delivery(**settings).deliver(firing(cared_for))
            clock.now += 50
            restarted = delivery(**settings)
            restarted.dispatcher.keep_firing(True)
            await restarted.deliver()
            left = {each["annotations"].get("alert_id"): seconds(each["endsAt"]) - clock.now for each in real.alerts()}
        assert left == pytest.approx({orphan.id: 300, cared_for.id: 250, None: 150}, abs=1)

    @pytest.mark.parametrize("offset", [-6 * 3600, 6 * 3600])
    async def test_an_alert_fires_and_resolves_whatever_its_event_time(self, tmp_path, delivery, clock, offset):
        incident = alert(at=clock.now + offset)
        with alertmanager(tmp_path) as real:
            sender = delivery(alertmanager_urls=real.url, external_url="https://watch.example.com")
            await sender.deliver(firing(incident), updated(incident))
            [active] = real.alerts()
            assert active["labels"] == incident.labels
            assert active["annotations"]["detectors"] == "retry_storm, tool_calls"
            assert active["annotations"]["runbook_url"] == "https://watch.example.com/runbook#retry_storm"
            wait_for(lambda: real.notified("firing"), "the page")
            await sender.deliver(resolved(incident))
            await sender.wait(4)
            assert real.alerts() == []
            wait_for(lambda: real.notified("resolved"), "the all-clear")

    async def test_a_member_that_was_down_learns_of_the_alert_from_the_resend(self, tmp_path, delivery, clock):
        port = free_port()
        with alertmanager(tmp_path) as first:
            sender = delivery(alertmanager_urls=f"{first.url},http://127.0.0.1:{port}")
            await sender.deliver(firing(A))
            assert len(first.alerts()) == 1
            with alertmanager(tmp_path, port) as second:
                clock.now += 60
                await sender.deliver()
                assert len(second.alerts()) == 1

    async def test_repeating_a_resolve_spares_a_new_incident_with_the_same_labels(self, tmp_path, delivery, clock):
        old, new = alert(at=clock.now - 90), alert(id="new", at=clock.now - 5)
        with alertmanager(tmp_path) as real:
            sender = delivery(alertmanager_urls=real.url)
            await sender.deliver(firing(old), resolved(old), firing(new))
            clock.now += 60
            await sender.deliver()
            assert [active["annotations"]["alert_id"] for active in real.alerts()] == ["new"]

    async def test_any_agent_text_is_accepted(self, tmp_path, delivery):
        with alertmanager(tmp_path) as real:
            await delivery(alertmanager_urls=real.url + "/api/v2/alerts").deliver(
                firing(hostile('\ud800\x00{{ .Bad }}"\n' * 9000))
            )
            [active] = real.alerts()
            assert active["labels"]["agent"].isprintable()


async def test_each_resend_moves_the_end_ahead_and_keeps_the_start(listen, delivery, clock):
    manager = await listen()
    sender = delivery(alertmanager_urls=manager.url)
    await sender.deliver(firing(A))
    manager.accepted.clear()
    for _ in range(4):
        clock.now += 30
        await sender.deliver()
    assert [seconds(item["endsAt"]) - clock.now for item in posted(manager)] == [240, 300]
    assert {seconds(item["startsAt"]) for item in posted(manager)} == {A.fired_at}


async def test_a_resolve_is_repeated_for_five_minutes(listen, delivery, clock):
    manager = await listen()
    sender = delivery(alertmanager_urls=manager.url, alertmanager_min_duration=0)
    await sender.deliver(firing(A), resolved(A))
    manager.accepted.clear()
    resolved_at = clock.now
    for _ in range(10):
        clock.now += 60
        sender.outbox.expire(clock.now, ["alertmanager"])
        await sender.deliver()
    assert [seconds(item["endsAt"]) for item in posted(manager)] == [resolved_at] * 5


async def test_a_worker_that_is_cut_off_repeats_only_what_fires(listen, delivery, clock):
    manager, over = await listen(), alert("over")
    sender = delivery(alertmanager_urls=manager.url, alertmanager_min_duration=0)
    await sender.deliver(firing(A), firing(over), resolved(over))
    manager.accepted.clear()
    sender.dispatcher.attach(sender.outbox, allowed=lambda: False)
    for cut_off in (False, True, False):
        sender.dispatcher.keep_firing(cut_off)
        clock.now += 60
        await sender.deliver()
    assert [(item["annotations"]["alert_id"], seconds(item["endsAt"])) for item in posted(manager)] == [
        (A.id, clock.now - 60 + 300)
    ]


async def test_firing_alerts_are_posted_at_once_after_a_restart(listen, delivery):
    manager = await listen()
    before, after = delivery(alertmanager_urls=manager.url), delivery(alertmanager_urls=manager.url)
    await before.deliver(*(firing(alert(f"{n}")) for n in range(70)))
    manager.accepted.clear()
    after.outbox.restore(before.outbox.snapshot())
    await after.deliver()
    assert [len(body) for body in manager.accepted] == [64, 6]


async def test_a_hanging_member_delays_no_other(listen, delivery):
    stuck, healthy = await listen(), await listen()
    stuck.fail(HANG)
    sender = delivery(alertmanager_urls=f"{stuck.url},{healthy.url}", notify_timeout=3600, alertmanager_min_duration=0)
    await sender.dispatcher.start()
    sender.add(firing(A), resolved(A))
    await healthy.until(lambda: any("resolution" in item["annotations"] for item in posted(healthy)))
    await sender.dispatcher.stop()
    assert sender.outbox.pending == 0


async def test_members_are_found_anew_through_dns(listen, delivery, clock, headless):
    first = await listen()
    second = await listen(host="127.0.0.2", port=first.port)
    sender = delivery(alertmanager_urls=f"dns+http://members.test:{first.port}")
    await sender.deliver(firing(A), attempts=1)
    assert sender.outbox.pending == 1
    headless.append("127.0.0.1")
    await sender.deliver()
    assert (bool(first.accepted), bool(second.accepted)) == (True, False)
    headless.append("127.0.0.2")
    clock.now += 60
    await sender.deliver()
    assert second.accepted == first.accepted[-1:]
    assert second.headers[0]["Host"] == f"members.test:{first.port}"


@pytest.mark.parametrize(("certified", "delivered"), [("members.test", True), ("other.test", False)])
async def test_a_discovered_member_is_checked_against_the_dns_name(
    listen, delivery, headless, monkeypatch, certified, delivered
):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(certified).configure_cert(tls)
    trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.configure_trust(trusting)
    # aiohttp reads SSL_CERT_FILE once, on import.
    monkeypatch.setattr("aiohttp.connector._SSL_CONTEXT_VERIFIED", trusting)
    manager = await listen(tls=tls)
    headless.append("127.0.0.1")
    with capture_logs() as logs:
        await delivery(alertmanager_urls=f"dns+https://members.test:{manager.port}").deliver(firing(A), attempts=1)
    assert bool(manager.accepted) == delivered
    assert ("certificate is not trusted" in repr(logs)) != delivered


@pytest.mark.parametrize(
    ("in_url", "settings", "header"),
    [
        ("", {"alertmanager_token": "t0k"}, "Bearer t0k"),
        ("", {"alertmanager_username": "me", "alertmanager_password": "p@ss"}, "Basic bWU6cEBzcw=="),
        ("me:p%40ss@", {}, "Basic bWU6cEBzcw=="),
    ],
)
async def test_credentials_are_sent(listen, delivery, in_url, settings, header):
    manager = await listen()
    await delivery(alertmanager_urls=f"http://{in_url}127.0.0.1:{manager.port}", **settings).deliver(firing(A))
    assert manager.headers[0]["Authorization"] == header
