import math
import random

import pytest
from msgspec.structs import replace

from spanwatch.pipeline.history import blocks
from spanwatch.pipeline.history.blocks import Unwritten
from spanwatch.pipeline.history.restating import restated
from spanwatch.pipeline.judging.inputs import Reset
from spanwatch.privacy import digest
from spanwatch.state import formats
from spanwatch_detectors.facts import AgentKey, LateOutcome, ModelUse, Outcome, Segment
from tests.support.judging import AGENT, MONDAY, World, rules_of

ESCALATED = "[{name: escalated, attribute: app.route, equals: human}]"


def sealed(events, rules=None):
    unwritten = Unwritten()
    unwritten.set_rules(rules or rules_of(), MONDAY)
    for event in events:
        unwritten.add(event, MONDAY)
    unwritten.seal(MONDAY)
    return unwritten


def runs(count, **fields):
    world = World()
    return [replace(world.wait(1).facts(), **fields) for _ in range(count)]


def segment(name, value, is_named=True):
    return (Segment(digest(f"{name}={value}"), name, value if is_named else None),)


def test_each_agent_has_its_own_blocks_without_drills_or_commands():
    own, other = runs(3), runs(2, agent=AgentKey("billing"))
    late = LateOutcome(agent=AGENT, task_type="faq", at=MONDAY + 9, outcome=Outcome(success=False), trace_id="a")
    first, second = sealed([*own, *other, late, *runs(1, drill="d1"), Reset(agent=AGENT)]).blocks
    assert (first.events(), first.runs, first.first, first.last) == ([*own, late], 3, MONDAY + 1, MONDAY + 9)
    assert second.events() == other


def test_a_block_that_is_too_large_is_divided_and_only_a_run_that_alone_is_too_large_is_dropped(monkeypatch):
    monkeypatch.setattr(blocks, "MAX_BLOCK_BYTES", 2000)
    small, [large] = runs(60), runs(1, request=random.Random(1).randbytes(3000))
    unwritten = sealed([*small[:20], large, *small[20:]])
    assert [run for block in unwritten.blocks for run in block.events()] == small
    assert max(len(block.data) for block in unwritten.blocks) <= 2000
    assert unwritten.dropped == 1


def test_what_cannot_be_written_is_bounded_and_the_oldest_go_first(monkeypatch):
    monkeypatch.setattr(blocks, "MAX_UNWRITTEN_BYTES", 10_000)
    monkeypatch.setattr(blocks, "SEAL_EVENTS", 20)
    given = runs(400)
    unwritten = sealed(given)
    assert 0 < unwritten.dropped < 400
    assert [run for block in unwritten.blocks for run in block.events()] == given[unwritten.dropped :]


def test_a_damaged_or_newer_block_is_refused_and_costs_only_its_own_runs():
    [good], [other] = sealed(runs(2)).blocks, sealed(runs(5)).blocks
    damaged, newer = replace(other, data=other.data[:-1] + b"?"), replace(other, format=99)
    with pytest.raises(formats.Damaged):
        damaged.events()
    with pytest.raises(formats.NewerFormat, match="newer spanwatch"):
        newer.events()
    assert len(restated([damaged, good, newer, good], rules_of())) == 2


def test_a_segment_serves_a_new_split_even_where_its_value_was_only_a_digest():
    first, second, third = runs(3)
    first.segments, second.segments = segment("tenant", "acme", is_named=False), segment("tenant", "acme")
    rules = rules_of("name: tool_calls, split_by: tenant")
    found = restated(sealed([first, second, third]).blocks, rules)
    assert [run.splits for run in found] == [{"tenant": "acme"}, {"tenant": "acme"}, None]


def test_a_share_is_taken_from_a_segment_and_is_unknown_where_nobody_looked_for_it():
    rules, given = rules_of(signals=ESCALATED), runs(3)
    [attribute] = rules.attributes
    given[0].segments, given[1].segments = segment("app.route", "human", is_named=False), segment("app.route", "bot")
    # The last run lacks what the others show to be a segment, so it counts as it would have if it had been read.
    assert list(map(attribute.of, restated(sealed(given).blocks, rules))) == [1.0, 0.0, None]
    assert math.isnan(attribute.of(*restated(sealed(given[2:]).blocks, rules)))
    assert attribute.of(*restated(sealed(given[2:], rules).blocks, rules)) is None


def test_a_batch_of_like_outcomes_is_kept_whole_and_a_crash_does_not_double_it():
    batch = [LateOutcome(agent=AGENT, task_type="faq", at=MONDAY, outcome=Outcome(success=False))] * 30
    assert len(restated(sealed(batch[:20]).blocks + sealed(batch).blocks, rules_of())) == 30


def test_runs_are_priced_by_the_new_rules():
    given = runs(1, models=(ModelUse("large", input_tokens=1_000_000),))
    [run] = restated(sealed(given).blocks, rules_of(prices="{large: {input: 3, output: 15}}"))
    assert run.cost == 3
