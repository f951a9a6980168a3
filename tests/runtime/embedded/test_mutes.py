import pytest
from msgspec.structs import replace

from spanwatch.errors import UserError
from spanwatch.interfaces import Overloaded
from spanwatch.pipeline.alerts.mutes import MAX_MUTES, new_mute
from spanwatch.rules.loader import load_rules
from spanwatch.runtime.embedded.recovery import corrections
from spanwatch.runtime.embedded.store import WriteFailed
from tests.runtime.embedded.test_recovery import raise_alert, route


async def muted(harness):
    [view] = await harness.runtime.agents()
    flags = {each.muted for each in (*await harness.runtime.alerts(), *view.firing)}
    assert flags == {harness.runtime.is_muted(view.firing[0])}
    return flags.pop()


async def test_a_mute_what_it_holds_back_and_its_removal_each_survive_a_crash(harness):
    mute = new_mute("*", 7200, harness.wall, by="kim")
    assert await harness.complete(harness.runtime.add_mute(mute)) == [None]
    harness.crash()
    assert await harness.runtime.mutes() == [mute]
    await raise_alert(harness)
    route(harness)
    await harness.wait(1)
    harness.crash()
    assert await muted(harness)
    assert (harness.runtime.outbox.pending, corrections(harness.judge, harness.runtime.outbox, harness.wall)) == (0, [])
    route(harness)
    assert await harness.complete(harness.runtime.remove_mute(mute.id), harness.runtime.remove_mute("x")) == [
        True,
        False,
    ]
    harness.crash()
    assert (await harness.runtime.mutes(), await muted(harness), harness.runtime.outbox.pending) == ([], False, 1)


async def test_a_maintenance_window_holds_from_a_reload_or_a_start(harness, tmp_path):
    await raise_alert(harness)
    path = tmp_path / "window.yaml"
    path.write_text("version: 1\nmaintenance: [{from: 2020-01-01T00:00:00Z, until: 2090-01-01T00:00:00Z}]\n")
    harness.rules = harness.rules.model_copy(update={"maintenance": load_rules(path).maintenance})
    harness.runtime.set_rules(harness.rules)
    assert await muted(harness)
    await harness.wait(1)
    harness.crash()
    assert await muted(harness)


async def test_a_mute_that_cannot_be_stored_is_refused_and_does_not_hold(harness, monkeypatch):
    def fail(*_):
        raise WriteFailed("the disk is full")

    monkeypatch.setattr(harness.store, "append", fail)
    [outcome] = await harness.complete(harness.runtime.add_mute(new_mute("*", 60, harness.wall)))
    assert isinstance(outcome, Overloaded)
    assert await harness.runtime.mutes() == []


async def test_one_mute_too_many_is_refused(harness):
    mute = new_mute("a", 60, harness.wall)
    for number in range(MAX_MUTES):
        harness.runtime.outbox.muter.put(replace(mute, id=str(number)))
    with pytest.raises(UserError, match="already 1000 mutes"):
        await harness.runtime.add_mute(mute)
