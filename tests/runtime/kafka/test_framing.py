import random
from types import SimpleNamespace

import msgspec
import pytest

from spanwatch.errors import UserError
from spanwatch.runtime.kafka.framing import MAX_UNFINISHED, Unreadable, frame, unframe
from spanwatch.runtime.kafka.messages import partition_of_agent, partition_of_trace
from spanwatch_detectors.facts import AgentKey

BYTES = msgspec.msgpack.Decoder(bytes)


def large(seed):
    return random.Random(seed).randbytes(1_200_000)


def test_large_messages_of_two_writers_survive_being_interleaved():
    records = [each for pair in zip(frame("t", 0, large(1)), frame("t", 0, large(2)), strict=True) for each in pair]
    unfinished = {}
    assert [unframe(record, BYTES, unfinished) for record in records] == [None] * 4 + [large(1), large(2)]
    assert max(len(record.value) for record in records) < 1_000_000
    assert not unfinished


def test_the_fragments_of_dead_writers_do_not_pile_up():
    unfinished = {}
    for _ in range(MAX_UNFINISHED + 3):
        unframe(frame("t", 0, large(1))[0], BYTES, unfinished)
    assert len(unfinished) == MAX_UNFINISHED


def test_a_record_from_a_newer_version_stops_the_worker_rather_than_being_lost():
    record = frame("t", 0, b"x")[0]._replace(headers=(("spanwatch-format", b"2"),))
    with pytest.raises(UserError, match="format 2, from a newer spanwatch"):
        unframe(record, BYTES, {})


@pytest.mark.parametrize("headers", [(), (("spanwatch-format", b"1"),), (("spanwatch-format", None),)])
def test_a_foreign_record_is_unreadable(headers):
    with pytest.raises(Unreadable):
        unframe(SimpleNamespace(topic="t", value=b"hello", headers=headers), BYTES, {})


def test_routing_never_changes_since_stored_state_depends_on_it():
    assert [partition_of_trace(f"{number:032x}", 12) for number in range(4)] == [0, 2, 0, 6]
    assert [partition_of_agent(AgentKey(name, "production"), 12) for name in "abcd"] == [1, 3, 10, 2]
