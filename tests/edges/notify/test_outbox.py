import msgspec
import pytest

from spanwatch.edges.notify.outbox import Outbox, Routes
from spanwatch.errors import UserError
from tests.edges.notify.alerts import NOW, alert, firing, resolved, updated

A, B, C = alert("a"), alert("b"), alert("c")


def routed(events, receivers=("hook",), limit=100):
    outbox = Outbox()
    outbox.limit = limit
    outbox.add(events, NOW)
    outbox.routes = Routes(lambda alert: receivers)
    outbox.route()
    return outbox


def drain(outbox, receiver="hook"):
    taken = []
    while entry := outbox.head(receiver, NOW):
        taken.append((entry.event.alert.id, entry.event.status))
        outbox.remove(receiver, entry)
    return taken


def restored(outbox):
    copy = Outbox()
    copy.restore(outbox.snapshot())
    return copy


def test_each_receiver_resumes_where_it_stopped():
    outbox = routed([firing(A), firing(B)], ["hook", "chat"])
    outbox.remove("hook", outbox.head("hook", NOW))
    copy = restored(outbox)
    assert drain(copy, "hook") == [("b", "firing")]
    assert drain(copy, "chat") == [("a", "firing"), ("b", "firing")]


def test_events_that_were_never_routed_survive_a_restart():
    outbox = Outbox()
    outbox.add([firing(A)], NOW)
    assert restored(outbox).route() == [firing(A)]


def test_delivered_alerts_are_remembered_while_they_fire():
    outbox = routed([firing(A), firing(B), resolved(B)])
    drain(outbox)
    assert restored(outbox).firing() == [A]


def test_a_resolve_reaches_a_receiver_that_routing_no_longer_chooses():
    outbox = restored(routed([firing(A)]))
    outbox.add([resolved(A)], NOW)
    outbox.route()
    assert drain(outbox) == [("a", "firing"), ("a", "resolved")]


def test_a_shadow_alert_is_neither_queued_nor_remembered():
    outbox = routed([firing(alert(shadow=True))])
    assert (outbox.pending, list(outbox.current("hook"))) == (0, [])


def test_a_full_queue_gives_up_updates_then_alerts_that_are_over():
    outbox = routed([firing(A), firing(B), updated(A), resolved(B), firing(C)], limit=3)
    assert drain(outbox) == [("a", "firing"), ("b", "resolved"), ("c", "firing")]
    assert outbox.dropped == {("hook", "overflow"): 2}


def test_a_noisy_agent_pays_for_a_full_queue():
    flood = [firing(alert(f"b{n}", agent=B.agent)) for n in range(5)]
    outbox = routed([firing(A), *flood], limit=3)
    assert [name for name, _ in drain(outbox)] == ["a", "b3", "b4"]
    assert outbox.dropped == {("hook", "overflow"): 3}


def test_a_queue_outlives_its_receiver_by_a_day_and_is_then_counted():
    outbox = routed([firing(A)])
    outbox.expire(NOW + 3600, receivers=[])
    assert outbox.pending == 1
    outbox.expire(NOW + 90000, receivers=[])
    assert (outbox.pending, outbox.dropped) == (0, {("hook", "receiver_removed"): 1})


def test_state_returns_to_nothing_once_alerts_are_over():
    outbox = routed([event for n in range(20) for event in (firing(alert(f"{n}")), resolved(alert(f"{n}")))])
    drain(outbox)
    outbox.expire(NOW + 301, ["hook"])
    assert len(outbox.snapshot()) == len(Outbox().snapshot())


def test_the_revision_rises_with_additions_and_deliveries_only():
    outbox = routed([firing(A)])
    before = outbox.revision
    outbox.add([], NOW)
    assert outbox.revision == before
    drain(outbox)
    assert outbox.revision > before


def test_a_newer_format_is_refused():
    with pytest.raises(UserError, match="format 2, from a newer spanwatch"):
        Outbox().restore(msgspec.msgpack.encode({"format": 2, "entries": "changed"}))
