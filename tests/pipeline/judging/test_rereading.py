import pytest

from spanwatch.pipeline.extract.revisions import READING
from spanwatch_detectors import arrays
from tests.support.judging import AGENT, HOUR, STORM, World, changed, load_snapshot, more_tokens, on_model, slower

MARKED = changed(reading=READING)


def upgraded(world):
    """The same state, as a version with an earlier reading would have left it."""
    saved = load_snapshot(world.judge.snapshot())
    for state in saved.agents:
        state.learned.reading = 0
    world.judge.restore(arrays.encode(saved))
    return world


def learnt(*misread):
    return upgraded(World().play(100, *misread))


def corrections(world):
    return [change for change in world.judge.agent(AGENT).changes if change.kind == "reading"]


@pytest.mark.parametrize(
    "misread", [changed(calls=()), more_tokens(0.3), on_model("large-2026-01large-2026-01"), changed(prompt=2)]
)
def test_a_corrected_reading_is_recorded_without_an_alert_and_a_later_fault_pages(misread):
    world = learnt(misread).play(3, MARKED).restart().play(80, MARKED)
    assert not world.events
    assert {change.kind for change in world.judge.agent(AGENT).changes} == {"reading"}
    assert world.play(30, MARKED, more_tokens(4)).pages


def test_a_library_that_was_mistaken_for_another_loses_that_ones_cures():
    world = learnt(changed(dialects=("openllmetry",))).play(1, MARKED, changed(dialects=("litellm",)))
    assert list(world.judge.agent(AGENT).dialects) == ["litellm"]


def test_the_same_change_pages_in_spans_that_are_read_as_before():
    world = learnt(more_tokens(0.3)).play(30)
    assert [alert.detector for alert in world.pages] == ["token_usage"] and not corrections(world)


def test_an_agent_that_the_new_version_first_met_is_never_excused():
    assert World().play(100).play(30, MARKED, STORM).pages


def test_a_marked_agent_whose_numbers_stay_keeps_its_baselines():
    world = learnt()
    before = sum(task.baseline_runs for task in world.judge.agent(AGENT).task_types)
    world.play(5, MARKED)
    assert world.rule("token_usage").state == "watching"
    assert sum(task.baseline_runs for task in world.judge.agent(AGENT).task_types) >= before
    assert world.play(35, MARKED).play(20, MARKED, STORM).pages and not corrections(world)


def test_an_alert_that_was_firing_outlasts_the_correction_and_ends_with_its_fault():
    world = upgraded(World().play(100, more_tokens(0.3)).play(30, more_tokens(0.3), slower(5)))
    (alert,) = world.judge.firing()
    world.play(80, MARKED, slower(5))
    assert corrections(world) and [each.id for each in world.judge.firing()] == [alert.id] and len(world.pages) == 1
    assert not world.play(150, MARKED).judge.firing()


@pytest.mark.parametrize(("model", "alerts"), [("text-embedding-3-small", []), ("large", ["silence"])])
def test_embeddings_that_are_no_longer_runs_are_not_missed(model, alerts):
    world = upgraded(World().play(130, changed(calls=()), on_model(None, model))).wait(HOUR)
    assert [event.alert.detector for event in world.events] == alerts
