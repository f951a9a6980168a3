import random

import pytest

from spanwatch.edges.notify.outbox import Routes
from spanwatch.errors import UserError
from spanwatch.pipeline.judging.inputs import Accept, Act, ImportBaseline
from spanwatch.runtime.embedded.recovery import corrections
from spanwatch.runtime.embedded.store import DamagedState
from spanwatch.tools.demo.agents import Fault
from tests.runtime.embedded.harness import AGENT, Harness, split_root
from tests.support.rules import parse_rules

NO_MODEL_RULE = "version: 1\nrules:\n  - {name: model_change, enabled: false}"


async def raise_alert(harness):
    await harness.judged(harness.spans(60, apart=60))
    harness.simulation.inject(AGENT, Fault.MODEL_CHANGE)
    await harness.judged(harness.spans())
    [alert] = harness.judge.firing()
    return alert


def route(harness):
    harness.runtime.outbox.routes = Routes(lambda alert: ["pager"])
    return harness.runtime.outbox.route()


async def test_an_acknowledged_run_survives_a_crash(harness):
    await harness.submit(harness.spans(3))
    harness.crash()
    await harness.wait(5)
    assert harness.total("runs") == 3


async def test_an_open_run_is_completed_after_a_crash(harness):
    children, root = split_root(harness.spans())
    await harness.submit(children)
    harness.crash()
    await harness.judged(root)
    assert (harness.total("runs"), harness.total("incomplete_runs")) == (1, 0)
    assert harness.total("tool_calls") == sum(span.call is not None for span in children)


@pytest.mark.parametrize("waited", [0, 2, 10], ids=["open", "closed", "judged"])
async def test_a_request_repeated_after_a_crash_counts_once(harness, waited):
    spans = harness.spans(3)
    await harness.submit(spans)
    await harness.wait(waited)
    harness.crash()
    await harness.judged(spans)
    assert harness.total("runs") == 3


async def test_a_count_that_was_visible_does_not_fall_in_a_crash(harness):
    await harness.judged(harness.spans(3))
    harness.crash()
    assert harness.total("runs") == 3


@pytest.mark.parametrize("seed", range(3))
async def test_crashes_and_snapshots_at_any_point_change_nothing(harness, tmp_path, seed):
    chance = random.Random(seed).random
    crashing = Harness(tmp_path / "crashing")
    for index in range(30):
        if index == 20:
            harness.simulation.inject(AGENT, Fault.RETRY_STORM)
        harness.wall = crashing.wall = harness.wall + 200
        spans = harness.spans(10, apart=20)
        for each in (harness, crashing):
            await each.judged(spans)
        if chance() < 0.2:
            await crashing.runtime.checkpoint()
        if chance() < 0.3:
            crashing.crash()
    crashing.store.close()
    assert harness.judge.firing()
    assert crashing.judge.alerts() == harness.judge.alerts()
    assert crashing.judge.agents() == harness.judge.agents()


async def test_a_firing_alert_and_its_undelivered_notification_survive_once(harness):
    alert = await raise_alert(harness)
    harness.crash()
    await harness.wait(10)
    assert harness.judge.firing() == [alert]
    assert [(event.status, event.alert.id) for event in route(harness)] == [("firing", alert.id)]


async def test_a_delivered_notification_is_not_repeated(harness):
    await raise_alert(harness)
    route(harness)
    outbox = harness.runtime.outbox
    outbox.remove("pager", outbox.head("pager", harness.wall))
    await harness.wait(1)
    harness.crash()
    assert harness.runtime.outbox.pending == 0
    assert corrections(harness.judge, harness.runtime.outbox, harness.wall) == []


async def test_an_acknowledged_command_survives_a_crash(harness):
    alert = await raise_alert(harness)
    await harness.complete(harness.runtime.send_command(Accept(agent=alert.agent)))
    harness.crash()
    await harness.wait(10)
    assert [(event.status, event.alert.resolution) for event in route(harness)] == [
        ("firing", None),
        ("resolved", "accepted"),
    ]


async def test_an_alert_that_new_rules_do_not_rebuild_is_resolved_for_its_receivers(harness):
    alert = await raise_alert(harness)
    harness.rules = parse_rules(NO_MODEL_RULE)
    harness.crash()
    route(harness)
    [event] = corrections(harness.judge, harness.runtime.outbox, harness.wall)
    assert (event.status, event.alert.id) == ("resolved", alert.id)


async def test_runs_judged_before_a_reload_are_not_judged_again_under_the_new_rules(harness):
    alert = await raise_alert(harness)
    harness.rules = parse_rules(NO_MODEL_RULE)
    harness.runtime.set_rules(harness.rules)
    await harness.wait(10)
    harness.crash()
    assert [(past.id, past.resolution) for past in harness.judge.alerts()] == [(alert.id, "rule_removed")]


async def test_an_input_that_breaks_the_pipeline_stops_neither_it_nor_the_next_start(harness, monkeypatch):
    def explode(*_):
        raise RuntimeError("broken")

    with monkeypatch.context() as patch:
        patch.setattr(type(harness.assembler), "add", explode)
        await harness.judged(harness.spans())
        assert harness.metric("spanwatch_skipped_inputs_total") == 1
        harness.crash()
    await harness.judged(harness.spans(2))
    assert harness.total("runs") == 2


async def test_unreadable_baselines_in_an_import_leave_the_agent_as_it_was(harness):
    await harness.judged(harness.spans(3))
    [key] = harness.judge.keys()
    await harness.complete(harness.runtime.send_command(ImportBaseline(agent=key, state=b"junk")))
    await harness.judged(harness.spans(2))
    assert harness.total("runs") == 5


@pytest.mark.parametrize("write", [lambda s: s.append(b"junk", None), lambda s: s.checkpoint({"clock": b"junk"})])
def test_state_that_cannot_be_decoded_is_reported_as_damage(harness, write):
    write(harness.store)
    with pytest.raises(DamagedState, match=r"state\.db is damaged"):
        harness.crash()


def test_a_part_from_a_newer_version_names_the_file(harness):
    harness.store.append(b"\x90", b"\x81\xa6format\x63")
    with pytest.raises(UserError, match=r"state\.db, which has been kept: .*newer spanwatch"):
        harness.crash()


LOUD = "version: 1\ndefaults: false\nrules:\n  - {name: tokens, detector: token_usage, threshold: {above: 1, runs: %d}}"


async def sent_under_other_rules(harness, runs):
    """An alert is sent after 12 runs. The daemon then crashes, and starts with a rule that takes this many."""
    harness.rules = parse_rules(LOUD % 12)
    harness.crash()
    await harness.judged(harness.spans(15))
    [event] = route(harness)
    await harness.wait(2)
    harness.rules = parse_rules(LOUD % runs)
    return event.alert


@pytest.mark.parametrize("runs", [10, 14, 25], ids=["found sooner", "found later", "not found yet"])
async def test_a_sent_alert_keeps_its_id_when_the_journal_is_judged_under_other_rules(harness, runs):
    alert = await sent_under_other_rules(harness, runs)
    harness.crash()
    assert corrections(harness.judge, harness.runtime.outbox, harness.wall) == []
    await harness.wait(15)
    await harness.judged(harness.spans(15))
    assert {event.status for event in route(harness)} <= {"updated"}
    [firing] = harness.judge.firing()
    assert (firing.id, firing.labels, len(firing.evidence)) == (alert.id, alert.labels, 1)


async def test_a_sent_alert_that_the_new_rules_never_find_expires(harness):
    alert = await sent_under_other_rules(harness, 1000)
    harness.crash()
    for step in range(1, 16):
        events = harness.judge.tick(harness.wall + step * 280)
        if events:
            break
    assert [(event.alert.id, event.alert.resolution) for event in events] == [(alert.id, "expired")]


async def test_an_accepted_alert_stays_accepted_when_the_journal_gives_it_another_id(harness):
    alert = await sent_under_other_rules(harness, 14)
    await harness.complete(harness.runtime.send_command(Act(agent=alert.agent, alert_id=alert.id, kind="accept")))
    await harness.wait(2)
    harness.crash()
    assert corrections(harness.judge, harness.runtime.outbox, harness.wall) == []
    assert [(past.id, past.resolution) for past in harness.judge.alerts()] == [(alert.id, "accepted")]


async def test_what_people_did_about_an_alert_survives_a_crash(harness):
    alert = await raise_alert(harness)
    for kind in ("acknowledge", "false_alarm"):
        await harness.complete(
            harness.runtime.send_command(Act(agent=alert.agent, alert_id=alert.id, kind=kind, by="a"))
        )
    harness.crash()
    [firing] = harness.judge.firing()
    assert (firing.acknowledged, firing.is_false_alarm, firing.actions[0].by) == (True, True, "a")
