"""The Faust app on a real broker, with the spans of a rebalance forced into the orders in which it drops batches."""

import asyncio
import time
from contextlib import asynccontextmanager

import pytest

from spanwatch.runtime.kafka.connection import Connection
from spanwatch.runtime.kafka.faust_adapter import PARTITIONS_AT_ONCE, App
from spanwatch.runtime.kafka.settings import KafkaSettings
from tests.support.kafka import unique_name

pytestmark = pytest.mark.kafka

PARTITIONS = PARTITIONS_AT_ONCE + 1
"""One more than the agent takes at once, so that a batch can wait in its queue."""


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


class CountingMember:
    """The only member of its group. It reads nothing until `wanting` is set."""

    def __init__(self, broker, topic):
        settings = KafkaSettings(kafka_brokers=broker.address, kafka_group_id=topic)
        self.app = App(settings, Connection(settings), self)
        self.app.consume("count", topic)
        self.positions, self.failures = {}, []
        self.assignments = self.in_hand = 0
        self.wanting = self.reading = False
        self.may_handle, self.may_revoke = asyncio.Event(), asyncio.Event()
        self.may_handle.set()
        self.may_revoke.set()

    def wanted(self):
        return dict(self.positions) if self.wanting and self.reading else {}

    async def handle(self, batch):
        self.in_hand += 1
        await self.may_handle.wait()
        if self.reading and batch.start == self.positions[batch.partition]:
            self.positions[batch.partition] = batch.end
        self.in_hand -= 1

    async def revoked(self):
        self.reading = False
        await self.may_revoke.wait()

    def assigned(self, partitions, generation):
        self.positions = dict.fromkeys(partitions, 0) | self.positions
        self.assignments += 1
        self.reading = True

    def fail(self, error):
        self.failures.append(error)

    @property
    def coordinator(self):
        return self.app._group._consumer._coordinator

    def rebalance(self):
        self.app._group.thread_loop.call_soon_threadsafe(self.coordinator.request_rejoin)

    def has_read_everything(self):
        return list(self.positions.values()) == [1] * PARTITIONS


@pytest.fixture
def topic(broker):
    name = unique_name()
    broker.create_topic(name, PARTITIONS)
    broker.produce(name, [{"value": b"record", "partition": number} for number in range(PARTITIONS)])
    return name


@asynccontextmanager
async def joined(broker, topic):
    member = CountingMember(broker, topic)
    starting = asyncio.create_task(member.app.start())
    try:
        await until(lambda: len(member.positions) == PARTITIONS and not member.app.rebalancing)
        yield member
        assert not member.failures
    finally:
        member.may_handle.set()
        member.may_revoke.set()
        starting.cancel()
        await member.app.stop()


async def test_a_batch_that_arrives_together_with_a_quick_rebalance_is_fetched_again(broker, topic):
    async with joined(broker, topic) as member:
        loop, group = asyncio.get_running_loop(), member.app._group
        fetch, rebalances = group.fetch, member.app.rebalancing_count

        def compute_until_the_rebalance_has_begun():
            while member.app.rebalancing_count == rebalances:
                time.sleep(0.01)
            time.sleep(0.05)

        async def fetch_and_rebalance(wanted):
            if batches := await fetch(wanted):
                group.fetch = fetch
                loop.call_soon_threadsafe(compute_until_the_rebalance_has_begun)
                member.rebalance()
            return batches

        group.fetch, member.wanting = fetch_and_rebalance, True
        await until(member.has_read_everything)
        assert member.app.rebalancing_count > rebalances


async def test_a_batch_that_is_queued_before_faust_resumes_from_the_second_of_two_rebalances_is_fetched_again(
    broker, topic
):
    async with joined(broker, topic) as member:
        resumptions = asyncio.Semaphore(0)

        async def hold_back(*_arguments, **_signal):
            await resumptions.acquire()

        member.app.on_rebalance_complete.connect(hold_back, weak=False)
        assignments = member.assignments
        member.rebalance()
        await until(lambda: member.assignments > assignments)

        # Faust resumes from the first in the middle of the second, and so the flow is open too early.
        member.may_revoke.clear()
        member.rebalance()
        await until(lambda: not member.reading)
        resumptions.release()
        await until(lambda: not member.app.rebalancing)
        member.may_revoke.set()
        member.may_handle.clear()
        member.wanting = True
        await until(lambda: member.in_hand == PARTITIONS_AT_ONCE)

        # Resuming from the second empties the queue.
        member.app.on_rebalance_complete.disconnect(hold_back)
        member.app.rebalancing = True
        resumptions.release()
        await until(lambda: not member.app.rebalancing)
        member.may_handle.set()
        await until(member.has_read_everything)


async def test_a_worker_that_left_the_group_while_a_batch_waited_out_a_long_outage_joins_again(broker, topic):
    async with joined(broker, topic) as member:
        member.may_handle.clear()
        member.wanting = True
        await until(lambda: member.in_hand)
        member.coordinator._max_poll_interval = 0.5  # In place of five minutes.
        await until(lambda: not member.reading)
        member.may_handle.set()
        await until(member.has_read_everything)
