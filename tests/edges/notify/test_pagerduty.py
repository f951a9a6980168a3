import pytest

from tests.edges.notify.alerts import TRACE, alert, firing, hostile, resolved, updated
from tests.edges.notify.stand_ins import ROUTING_KEY, PagerDuty


@pytest.fixture
async def pagerduty(listen):
    return await listen(PagerDuty)


@pytest.fixture
def start(pagerduty, delivery):
    return lambda **more: delivery(pagerduty_url=pagerduty.url, pagerduty_routing_key=ROUTING_KEY, **more)


async def test_a_trigger_carries_the_evidence_and_links(pagerduty, start):
    runbook = "https://wiki.example.com/refunds"
    sender = start(trace_url_template="https://t.example.com/{trace_id}")
    await sender.deliver(firing(alert(severity="critical", runbook=runbook)))
    [event] = pagerduty.accepted
    payload = event["payload"]
    assert (payload["summary"], payload["severity"]) == ("a (production): lookup_order keeps timing out.", "critical")
    assert payload["custom_details"]["changes"] == ["2027-01-15 07:47:20 UTC: Version 1.4 replaced 1.3."]
    assert [link["href"] for link in event["links"]] == [runbook, f"https://t.example.com/{TRACE}"]


async def test_an_incident_is_resolved_after_a_restart(pagerduty, start):
    before, after = start(), start()
    await before.deliver(firing(alert()))
    assert len(pagerduty.open) == 1
    after.outbox.restore(before.outbox.snapshot())
    await after.deliver(resolved(alert()))
    await after.wait(20, step=20)
    assert (pagerduty.open, pagerduty.pages) == (set(), 1)


async def test_an_update_does_not_reopen_what_someone_resolved_by_hand(pagerduty, start):
    sender = start()
    await sender.deliver(firing(alert()))
    pagerduty.open.clear()
    await sender.deliver(updated(alert()))
    assert pagerduty.pages == 1


@pytest.mark.parametrize(("settings", "pages"), [({}, 0), ({"pagerduty_min_severity": "info"}, 1)])
async def test_info_pages_only_when_asked_for(pagerduty, start, settings, pages):
    await start(**settings).deliver(firing(alert(severity="info")))
    assert pagerduty.pages == pages


@pytest.mark.parametrize("text", ["🙂" * 99_000, '"' * 99_000, ""], ids=range(3))
async def test_any_text_fits_the_limits(pagerduty, start, text):
    await start().deliver(firing(hostile(text)))
    assert pagerduty.pages == 1


async def test_a_burst_keeps_within_120_events_a_minute(pagerduty, start):
    await start().deliver(*(firing(alert(f"{n}")) for n in range(130)))
    assert len(pagerduty.attempts) == pagerduty.pages == 130
