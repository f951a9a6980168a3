import json

import pytest
from msgspec.structs import replace

from spanwatch.edges.notify.outbox import Outbox
from spanwatch.pipeline.alerts.fleet import fleet_incident_as_json
from spanwatch.pipeline.alerts.model import AlertEvent, Evidence
from spanwatch.pipeline.alerts.mutes import new_mute
from spanwatch_detectors.facts import AgentKey
from tests.edges.notify.alerts import NOW, alert, dependent, firing, resolved
from tests.edges.notify.stand_ins import ROUTING_KEY, PagerDuty, Slack

TWELVE = [dependent(f"agent-{n:02}", at=NOW - 60 + n) for n in range(12)]


class OnCall:
    """Slack, PagerDuty and a webhook behind one dispatcher."""

    def __init__(self, delivery, slack, pagerduty, hook, **settings):
        self.slack, self.pagerduty, self.hook = slack, pagerduty, hook
        urls = {"slack_webhook_url": slack.url, "pagerduty_url": pagerduty.url, "webhook_url": hook.url}
        urls |= {"pagerduty_routing_key": ROUTING_KEY, "external_url": "https://watch.example.com"}
        self._start = lambda: delivery(**urls, **settings)
        self.sender = self._start()

    async def play(self, *events, then=90):
        await self.sender.deliver(*events)
        await self.sender.wait(then, step=15)

    def restart(self):
        snapshot, self.sender = self.sender.outbox.snapshot(), self._start()
        self.sender.outbox.restore(snapshot)

    def triggers(self):
        return [event for event in self.pagerduty.accepted if event["event_action"] == "trigger"]

    def pages(self):
        """How many each of the two has had."""
        messages = [each for each in self.slack.accepted if not each["text"].startswith("Resolved")]
        assert len(messages) == len(self.triggers()) == self.pagerduty.pages
        return len(messages)


@pytest.fixture
async def team(listen, delivery):
    return OnCall(delivery, await listen(Slack), await listen(PagerDuty), await listen())


def tenant(split, detector="token_usage", **fields):
    evidence = (Evidence(rule=detector, detector=detector, text="Tokens rose.", since=NOW - 660),)
    return alert(split or "all", labels={"split": split}, agent=AgentKey("shop"), evidence=evidence, **fields)


async def test_twelve_agents_behind_one_host_give_two_pages_that_end_with_the_last(team):
    await team.play(*map(firing, TWELVE))
    assert team.pages() == 2
    assert len(team.hook.accepted) == 12
    page = team.triggers()[1]
    assert page["payload"]["summary"].startswith("payments.internal affects 12 agents.")
    assert page["payload"]["custom_details"]["affected"] == [str(each.agent) for each in TWELVE]
    assert all(str(each.agent) in json.dumps(team.slack.accepted[1]) for each in TWELVE)
    [incident] = map(fleet_incident_as_json, team.sender.outbox.grouping.incidents())
    assert page["client_url"] == f"https://watch.example.com/incidents/{incident['id']}"
    assert (incident["dependency"], len(incident["members"])) == ("payments.internal", 12)

    await team.play(*map(resolved, TWELVE[:-1]))
    assert (len(team.pagerduty.open), len(team.slack.accepted)) == (2, 2)
    await team.play(resolved(TWELVE[-1]))
    assert (team.pagerduty.open, team.pages(), len(team.slack.accepted)) == (set(), 2, 4)


async def test_a_lone_alert_does_not_wait(team):
    await team.sender.deliver(firing(TWELVE[0]))
    assert team.slack.attempts == [NOW]
    assert team.triggers()[0]["dedup_key"] == "spanwatch-agent-00"
    assert team.sender.outbox.grouping.incidents() == []


async def test_alerts_that_trickle_in_through_restarts_and_repeats_still_give_two_pages(team):
    for each in TWELVE:
        await team.play(firing(each), firing(TWELVE[0]), then=15)
        team.restart()
    for each in TWELVE:
        await team.play(resolved(each), resolved(each), then=15)
        team.restart()
    assert (team.pages(), team.pagerduty.open, len(team.slack.accepted)) == (2, set(), 4)


async def test_a_steady_stream_of_members_cannot_put_the_second_page_off(team):
    for each in TWELVE:
        await team.sender.deliver(firing(each))
        await team.sender.wait(7, step=7)
    assert team.pages() == 2


@pytest.mark.parametrize("gap", [0, 30])
async def test_a_backlog_that_brings_each_alert_whole_gives_two_pages(team, gap):
    for each in TWELVE:
        await team.play(firing(each), resolved(each), then=gap)
    await team.play()
    assert (team.pages(), team.pagerduty.open) == (2, set())


async def test_a_late_member_that_still_fires_is_never_left_without_an_open_page(team):
    await team.play(*(event for each in TWELVE[:3] for event in (firing(each), resolved(each))))
    assert team.pagerduty.open == set()
    await team.play(firing(TWELVE[3]))
    assert len(team.pagerduty.open) == 1


@pytest.mark.parametrize("fields", [{}, {"dependency": "db.internal"}], ids=["no dependency", "a dependency"])
async def test_forty_tenants_and_their_agent_give_two_pages(team, fields):
    await team.play(firing(tenant("")), *(firing(tenant(f"tenant=t{n}", **fields)) for n in range(40)))
    assert team.pages() == 2
    assert "affects shop in 40 splits" in team.triggers()[1]["payload"]["summary"]
    assert len(team.triggers()[1]["payload"]["custom_details"]["affected"]) == 41


@pytest.mark.parametrize(
    "other",
    [
        dependent("other", "search.internal"),
        alert("other"),
        dependent("other", at=NOW + 3600),
        dependent("other", drill="rehearsal"),
        dependent("second", agent=TWELVE[0].agent, at=NOW + 600),
    ],
    ids=["another dependency", "no dependency", "much later", "a drill", "a later fault of a member"],
)
async def test_a_different_cause_pages_at_once_by_itself(team, other):
    await team.play(*map(firing, TWELVE))
    await team.sender.deliver(firing(other))
    assert (team.pages(), team.triggers()[-1]["dedup_key"]) == (3, f"spanwatch-{other.id}")


@pytest.mark.parametrize(("onset", "pages"), [(NOW - 50, 2), (NOW + 300, 3)], ids=["together", "a staged rollout"])
async def test_another_environment_joins_only_if_it_began_at_the_same_time(team, onset, pages):
    await team.play(*map(firing, TWELVE))
    await team.play(firing(dependent("other", agent=AgentKey("agent-00", "live"), at=onset + 150, since=onset)))
    assert team.pages() == pages


async def test_a_tenant_with_another_fault_and_agents_without_a_dependency_page_by_themselves(team):
    await team.sender.deliver(*map(firing, [tenant("t=1"), tenant("t=2", "scope_drift"), alert("a"), alert("b")]))
    assert team.pages() == 4


async def test_a_higher_severity_pages_again_and_replaces_the_lesser_page(team):
    await team.play(*map(firing, TWELVE))
    worse = [dependent(name, severity="critical") for name in ("x", "y")]
    await team.play(*map(firing, worse))
    assert [event["payload"]["severity"] for event in team.triggers()] == ["warning", "warning", "critical"]
    assert team.triggers()[1]["dedup_key"] not in team.pagerduty.open
    await team.play(*map(resolved, [*TWELVE, *worse]))
    assert team.pagerduty.open == set()


async def test_a_lone_alert_that_escalates_does_not_wait(team):
    worse = dependent("worse", severity="critical", agent=TWELVE[0].agent)
    await team.sender.deliver(firing(TWELVE[0]), firing(worse))
    assert team.pages() == 2


async def test_each_receiver_hears_only_of_its_own_agents(listen, delivery, tmp_path, monkeypatch):
    chats = {name: await listen(Slack) for name in ("pay", "find")}
    receivers = [{"name": name, "match": {"team": name}, "slack": {"url": {"env": name}}} for name in chats]
    (tmp_path / "receivers.yaml").write_text(json.dumps({"version": 1, "receivers": receivers}))
    for name, chat in chats.items():
        monkeypatch.setenv(name, chat.url)
    sender = delivery(receivers=tmp_path / "receivers.yaml")
    await sender.deliver(*(firing(dependent(f"{name}-{n}", labels={"team": name})) for name in chats for n in range(3)))
    assert [len(chat.accepted) for chat in chats.values()] == [1, 1]
    await sender.wait(15, step=15)
    assert "affects 3 agents" in chats["find"].accepted[1]["text"]
    assert "pay-" not in json.dumps(chats["find"].accepted)


async def test_a_huge_incident_with_hostile_names_fits_each_pager(team):
    await team.play(*(firing(dependent(f"<!channel>{n}{'é' * 200}", "<!here>" * 99, id=f"{n}")) for n in range(150)))
    assert team.pages() == 2
    assert team.triggers()[1]["payload"]["custom_details"]["affected"][-1].startswith("and ")
    assert all(control.startswith("https://") for control in Slack.controls(team.slack.accepted[1]))


async def test_acknowledging_one_member_acknowledges_both_pages_once(team):
    await team.play(*map(firing, TWELVE))
    acknowledged = AlertEvent("updated", NOW, replace(TWELVE[5], acknowledged=True))
    await team.play(acknowledged, acknowledged)
    keys = [event["dedup_key"] for event in team.pagerduty.accepted if event["event_action"] == "acknowledge"]
    assert sorted(keys) == sorted(team.pagerduty.open)
    assert (team.pages(), team.hook.accepted[-1]["acknowledged"]) == (2, True)


async def test_a_mute_holds_back_the_second_page_until_it_ends(team, clock):
    await team.sender.deliver(*map(firing, TWELVE))
    team.sender.outbox.put_mute(new_mute("*", 120, clock.now), clock.now)
    await team.play()
    assert team.pages() == 1
    await team.play()
    assert team.pages() == 2


async def test_an_outbox_that_forwards_leaves_paging_to_the_other(team):
    source = Outbox(forwards=True)
    team.sender.dispatcher.attach(source)
    source.add(map(firing, TWELVE), NOW)
    await team.play(then=30)
    assert (team.pages(), len(team.hook.accepted)) == (0, 12)
    team.sender.outbox.group([entry.event for entry in source.to_forward], team.sender.clock())
    source.forwarded(source.to_forward)
    await team.play()
    assert team.pages() == 2


async def test_an_outbox_whose_alerts_nobody_takes_pages_and_resolves_by_itself(team):
    source = Outbox(forwards=True)
    team.sender.dispatcher.attach(source)
    source.add(map(firing, TWELVE), NOW)
    source.group_here(NOW)
    await team.play()
    assert team.pages() == 2
    source.add(map(resolved, TWELVE), team.sender.clock())
    await team.play()
    assert team.pagerduty.open == set()
