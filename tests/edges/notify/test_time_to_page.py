"""An alert that a backlog fires and resolves at once must still reach a person."""

import json
import time

import pytest
from msgspec.structs import replace

from spanwatch.edges.notify.alertmanager_timing import time_to_page
from spanwatch.pipeline.alerts.model import AlertEvent
from tests.edges.notify.alerts import alert, firing, resolved
from tests.edges.notify.stand_ins import ROUTING_KEY, PagerDuty
from tests.support.alertmanager import alertmanager
from tests.support.programs import wait_for

A, B = alert("a"), alert("b")


def ended(manager):
    return [
        item["labels"]["agent"] for body in manager.accepted for item in body if "resolution" in item["annotations"]
    ]


@pytest.mark.real
async def test_a_real_alertmanager_pages_in_a_new_group_and_in_one_that_has_notified(tmp_path, delivery, clock):
    route = {"receiver": "hook", "group_by": ["alertname"], "group_wait": "1s", "group_interval": "2s"}
    with alertmanager(tmp_path, configure=lambda _: {"route": route}) as real:
        sender = delivery(alertmanager_urls=real.url)
        for name in ("first", "second"):
            clock.now = time.time()
            brief = alert(name, at=clock.now)
            await sender.deliver(firing(brief), resolved(brief))
            wait_for(lambda name=name: name in [each["labels"]["agent"] for each in real.notified("firing")], name, 20)
        await sender.wait(5)
        assert real.alerts() == []
        wait_for(lambda: len(real.notified("resolved")) >= 2, "the all-clear")


async def test_the_time_counts_from_the_delivery_lasts_through_a_restart_and_delays_no_other(listen, delivery, clock):
    manager = await listen()
    manager.fail(503, times=12)
    before, after = (delivery(alertmanager_urls=manager.url, alertmanager_min_duration="15m") for _ in range(2))
    await before.deliver(firing(A), resolved(A), firing(B))
    assert [body[0]["labels"]["agent"] for body in manager.accepted[:2]] == ["a", "b"]
    after.outbox.restore(before.outbox.snapshot())
    await after.wait(840, step=60)
    assert (ended(manager), len(manager.accepted[-1])) == ([], 2)
    assert after.metric("notification_oldest_pending_seconds", receiver="alertmanager") == 0
    await after.wait(60, step=60)
    assert set(ended(manager)) == {"a"}


async def test_an_end_that_waits_never_ends_a_later_alert_with_the_same_labels(listen, delivery):
    manager = await listen()
    sender = delivery(alertmanager_urls=manager.url)
    await sender.deliver(firing(A), resolved(A))
    await sender.deliver(firing(alert(id="later")))
    manager.accepted.clear()
    await sender.wait(900, step=60)
    assert ended(manager) == []


@pytest.mark.parametrize(("resolution", "waits"), [("recovered", True), ("accepted", False)])
async def test_pagerduty_has_time_to_ring_unless_a_person_ended_the_alert(listen, delivery, resolution, waits):
    pagerduty = await listen(PagerDuty)
    sender = delivery(pagerduty_url=pagerduty.url, pagerduty_routing_key=ROUTING_KEY)
    await sender.deliver(
        firing(A), AlertEvent("resolved", A.fired_at, replace(resolved(A).alert, resolution=resolution))
    )
    assert bool(pagerduty.open) == waits
    await sender.wait(20, step=20)
    assert not pagerduty.open


@pytest.mark.parametrize(
    ("configuration", "seconds"),
    [
        ("route: {receiver: x}", 332),
        ("route: {group_wait: 0s, group_interval: 10s, routes: [{}, {routes: [{group_wait: 1m40s}]}]}", 112),
        ("route: {group_interval: 1d}", 1982),
        ("route: [", None),
        ("[]", None),
    ],
)
def test_the_slowest_route_sets_the_time(configuration, seconds):
    assert time_to_page(json.dumps({"config": {"original": configuration}}).encode()) == pytest.approx(seconds)
