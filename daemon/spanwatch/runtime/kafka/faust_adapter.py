"""The only module that imports Faust. It holds the group membership, and passes batches of records to the worker.

The worker, not Faust, knows where each partition stands: every fetch starts from the position that the worker names.
So a batch that Faust drops in a rebalance is fetched again, and no offset is committed before its work is safe.
"""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Coroutine, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar, cast

import faust
import structlog
from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from faust.app.base import BootStrategy
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ConsumerMessage
from mode.threads import WorkerThread

from spanwatch.errors import UserError
from spanwatch.runtime.kafka.clients import close_client
from spanwatch.runtime.kafka.connection import BROKER_ERRORS, RETRY_SECONDS, Connection, describe
from spanwatch.runtime.kafka.denials import DENIED
from spanwatch.runtime.kafka.expansion import expand_by_record
from spanwatch.runtime.kafka.framing import Record
from spanwatch.runtime.kafka.settings import KafkaSettings

REBALANCE_SECONDS = 30
PARTITIONS_AT_ONCE = 4
TAKE_SECONDS = 0.2
ROUND_BYTES = 16 << 20
"""How much each stage is given at once, after decompression."""
RECORD_OVERHEAD = 1000

Result = TypeVar("Result")

log = structlog.get_logger()


@dataclass
class FetchedBatch:
    """The records of one partition from offset `start` up to `end`."""

    partition: TopicPartition
    start: int
    end: int
    records: list[Record]
    expired: int = 0
    """The number of records that retention removed before they were read."""
    taken: bool = False
    """Whether a Faust agent has begun to handle the batch."""
    handled: asyncio.Event = field(default_factory=asyncio.Event)


class Member(Protocol):
    """The worker, as the Faust app sees it."""

    def wanted(self) -> dict[TopicPartition, int]:
        """The partitions to read now, and from where."""

    async def handle(self, batch: FetchedBatch) -> None: ...

    async def revoked(self) -> None: ...

    def assigned(self, partitions: Collection[TopicPartition], generation: int) -> None: ...

    def fail(self, error: BaseException) -> None: ...


async def take_fetched(consumer: Any, partitions: list[TopicPartition], taken: dict[Any, list[Record]]) -> None:
    """Add what has been fetched for these partitions to `taken`, up to `ROUND_BYTES`. The rest stays compressed."""
    room = ROUND_BYTES - sum(_size(record) for each in partitions for record in taken.get(each, ()))
    last = next((each for each in partitions if each in taken), None)
    while partitions and room > 0:
        found = await consumer.getmany(last, max_records=1) if last else None
        if not (found := found or await consumer.getmany(*partitions, max_records=1)):
            return
        [(last, [record])] = found.items()
        taken.setdefault(last, []).append(record)
        room -= _size(record)
    if last in consumer.assignment():
        # This frees the batch that is half expanded. It is fetched again, and so goes to the back of the queue.
        consumer.seek(last, taken[last][-1].offset + 1)


def _size(record: Record) -> int:
    extras = len(record.key or b"") + sum(len(value or b"") for _, value in record.headers)
    return RECORD_OVERHEAD + len(record.value or b"") + extras


class _DaemonThread(WorkerThread):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.daemon = True


class _GroupThread(driver.AIOKafkaConsumerThread):
    """The thread of the group's consumer, so that heartbeats go on while the main loop computes."""

    Worker = _DaemonThread
    app: App
    _consumer: Any
    _assignment: Any = None
    _positions: dict[TopicPartition, int]

    def _create_consumer(self, loop: asyncio.AbstractEventLoop) -> Any:
        loop.set_exception_handler(_ignore_abandoned_requests)
        expand_by_record()
        session = self.app.conf.broker_session_timeout
        return AIOKafkaConsumer(
            **self.app.connection.options("worker"),
            group_id=self.app.conf.id,
            partition_assignment_strategy=[self.app.assignor],
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            # A fetch leaves out the partitions that are being processed, and they must wait until it returns.
            fetch_max_wait_ms=200,
            fetch_max_bytes=ROUND_BYTES,
            metadata_max_age_ms=5000,
            session_timeout_ms=int(session * 1000),
            heartbeat_interval_ms=1000,
            rebalance_timeout_ms=REBALANCE_SECONDS * 1000,
            request_timeout_ms=(REBALANCE_SECONDS + 10) * 1000,
        )

    @property
    def connected(self) -> bool:
        return self._consumer is not None and self._consumer._coordinator is not None

    async def on_start(self) -> None:
        while not self.app.should_stop:
            try:
                return await super().on_start()
            except BROKER_ERRORS:
                await close_client(self._consumer)
                await asyncio.sleep(RETRY_SECONDS)
        return None

    async def on_thread_stop(self) -> None:
        consumer, self._consumer = self._consumer, None
        await super().on_thread_stop()
        if consumer is not None:
            await close_client(consumer)

    async def fetch(self, wanted: Mapping[TopicPartition, int]) -> list[FetchedBatch]:
        consumer, subscription = self._consumer, self._consumer._subscription
        if subscription.reassignment_in_progress:
            with subscription.fetch_context():
                await asyncio.sleep(0.1)
            return []
        assignment = subscription.subscription.assignment
        if assignment is not self._assignment:
            self._assignment, self._positions = assignment, {}
        reading = assignment.tps & wanted.keys()
        consumer.pause(*assignment.tps - reading)
        consumer.resume(*reading)
        for partition in reading:
            if self._positions.get(partition) != wanted[partition]:
                consumer.seek(partition, wanted[partition])
                self._positions[partition] = wanted[partition]
        # A failure from here on may follow a move of some position, so all are sought again.
        positions, self._positions = self._positions, {}
        records = await consumer.getmany(*reading, timeout_ms=250, max_records=1)
        # Each stage has its own allowance, so that a backlog of spans does not keep ticks and runs waiting.
        for topics in self.app.stages if records else ():
            await take_fetched(consumer, [each for each in reading if each.topic in topics], records)
        if not assignment.active:
            return []
        batches = []
        for partition in reading:
            start, state = positions[partition], assignment.state_value(partition)
            if state.has_valid_position and state.position != start:
                batches.append(FetchedBatch(partition, start, state.position, records.get(partition, [])))
                positions[partition] = state.position
        for batch in batches:
            if not batch.records or batch.records[0].offset > batch.start:
                first = (await consumer.beginning_offsets([batch.partition]))[batch.partition]
                batch.expired = max(0, min(first, batch.end) - batch.start)
        self._positions = positions
        return batches

    async def check_membership(self) -> None:
        """aiokafka stops trying to join until its error has been collected."""
        self._consumer._coordinator.check_errors()
        # A topic that is denied drops out of the assignment without an error.
        if denied := self._consumer._client.cluster.unauthorized_topics:
            raise errors.TopicAuthorizationFailedError(", ".join(sorted(denied)))

    async def commit_positions(self, positions: Mapping[TopicPartition, int], generation: int) -> bool:
        coordinator = self._consumer._coordinator
        # A commit in a past generation would make aiokafka give up its membership.
        if coordinator.generation != generation:
            return False
        await self._consumer.commit(dict(positions))
        return True

    async def first_position(self, partition: TopicPartition, skip_to: int | None) -> int:
        committed: int | None = await self._consumer.committed(partition)
        if committed is not None:
            return committed
        return skip_to or int((await self._consumer.beginning_offsets([partition]))[partition])

    async def call(self, work: Coroutine[Any, Any, Result]) -> Result:
        """Unlike `call_thread`, this can be cancelled, and does not queue behind a call that waits for the broker."""
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self.thread_loop))


class _Consumer(driver.Consumer):
    app: App
    _thread: _GroupThread

    def _new_consumer_thread(self) -> _GroupThread:
        return _GroupThread(self, loop=self.loop, beacon=self.beacon)

    async def seek_to_committed(self) -> Mapping[TP, int]:
        return {}

    async def verify_all_partitions_active(self) -> None:
        """Do nothing: Faust would measure progress by its own commits, and it makes none."""

    async def _drain_messages(self, fetcher: Any) -> None:
        # Fetch during a rebalance too: aiokafka does not rejoin for a consumer that has not fetched for five minutes.
        while not (self.should_stop or fetcher.should_stop):
            try:
                batches = await self._thread.call(self._thread.fetch(self.app.member.wanted()))
            except BROKER_ERRORS as error:
                self.app.raise_if_fatal(error)
                await asyncio.sleep(RETRY_SECONDS)
                continue
            await self._dispatch(batches)

    async def _dispatch(self, batches: list[FetchedBatch]) -> None:
        """Pass the batches to the Faust agents, and return once all that reached an agent have been handled.

        Around a rebalance Faust empties the agents' queues and skips messages, and no flag or counter of its own shows
        every such case. So a batch that idle agents do not take counts as dropped. If it was only late, its partition
        ignores the second copy.
        """
        for batch in batches:
            if self.flow_active:
                await self.callback(_as_message(batch, self.app.consumer_generation_id))
        while waiting := [batch for batch in batches if not batch.handled.is_set()]:
            try:
                async with asyncio.timeout(TAKE_SECONDS):
                    await waiting[0].handled.wait()
            except TimeoutError:
                if not any(batch.taken for batch in waiting):
                    log.debug("batches did not reach the agents and will be fetched again", count=len(waiting))
                    return


def _ignore_abandoned_requests(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """aiokafka shields a commit from its timeout, so in an outage it fails later with nobody waiting."""
    if not isinstance(context.get("exception"), errors.KafkaError):
        loop.default_exception_handler(context)


def _as_message(batch: FetchedBatch, generation: int) -> ConsumerMessage:
    topic, number = batch.partition
    return ConsumerMessage(
        topic,
        number,
        batch.start,
        timestamp=0,
        timestamp_type=0,
        headers=None,
        key=None,
        value=cast(bytes, batch),
        checksum=None,
        serialized_value_size=0,
        generation_id=generation,
    )


class _Transport(driver.Transport):
    Consumer = _Consumer


class _BatchSchema(faust.Schema):  # type: ignore[type-arg]
    def loads_value(self, app: Any, message: Any, **options: Any) -> Any:
        return message.value


class _WithoutProducer(BootStrategy):
    enable_kafka_producer = False


class App(faust.App):
    """A Faust app without tables, producer, commits or web server, which fetches what its member wants."""

    BootStrategy = _WithoutProducer

    def __init__(self, settings: KafkaSettings, connection: Connection, member: Member) -> None:
        super().__init__(
            settings.group_id,
            loop=asyncio.get_running_loop(),
            broker_session_timeout=settings.kafka_session_timeout,
            stream_wait_empty=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            table_standby_replicas=0,
            web_enabled=False,
        )
        self.connection = connection
        self.member = member
        self.stages: list[tuple[str, ...]] = []
        """The topics of each Faust agent."""
        self.on_partitions_revoked.connect(self._revoked, weak=False)
        self.on_partitions_assigned.connect(self._assigned, weak=False)

    def consume(self, name: str, *topics: str) -> None:
        """Add a Faust agent that passes the batches of these topics to the member."""

        async def work(stream: Any) -> None:
            async for batch in stream:
                batch.taken = True
                try:
                    await self.member.handle(batch)
                except Exception as error:
                    # Faust would restart the agent and go on with the next batch, on state that may be half changed.
                    self.member.fail(error)
                except asyncio.CancelledError:
                    self.member.fail(RuntimeError(f"the {name} agent was cancelled in the middle of a batch"))
                    raise
                finally:
                    # Faust keeps the last batch of each agent.
                    batch.records = []
                    batch.handled.set()

        self.stages.append(topics)
        channel = self.topic(*topics, schema=_BatchSchema(key_serializer="raw"), acks=False)
        self.agent(channel, name=name, concurrency=PARTITIONS_AT_ONCE)(work)

    async def check_membership(self) -> None:
        """Faust hears of a failure to join only through a fetch, and it fetches only once it has joined."""
        try:
            if self._consumer is not None and self._group.connected:
                await self._group.call(self._group.check_membership())
        except BROKER_ERRORS as error:
            self.raise_if_fatal(error)

    def raise_if_fatal(self, error: Exception) -> None:
        self.connection.denials.check(error)
        if isinstance(error, errors.InconsistentGroupProtocolError | errors.InvalidSessionTimeoutError):
            advice = "check SPANWATCH_KAFKA_GROUP_ID and SESSION_TIMEOUT"
            raise UserError(f"cannot join the consumer group: {error}; {advice}")
        # aiokafka raises the base class when one of its own tasks has died.
        if type(error) is errors.KafkaError:
            raise error
        if isinstance(error, errors.GroupAuthorizationFailedError):
            # A denial ends aiokafka's heartbeats, and only joining again restarts them.
            self._group.thread_loop.call_soon_threadsafe(self._group._consumer._coordinator.request_rejoin)
        if not isinstance(error, DENIED):
            log.warning("reading from Kafka failed and will be tried again", reason=describe(error))

    async def commit_positions(self, positions: Mapping[TopicPartition, int], generation: int) -> bool:
        """Return True only if the group accepted the commit, and so still had this worker in that generation."""
        return await self._group.call(self._group.commit_positions(positions, generation))

    async def first_position(self, partition: TopicPartition, skip_to: int | None) -> int:
        return await self._group.call(self._group.first_position(partition, skip_to))

    def partitions_of(self, topic: str) -> Collection[int]:
        consumer = self._group._consumer
        return (consumer and consumer.partitions_for_topic(topic)) or ()

    @property
    def _group(self) -> _GroupThread:
        return cast(_Consumer, self.consumer)._thread

    async def _revoked(self, *_arguments: Any, **_signal: Any) -> None:
        await self.member.revoked()

    async def _assigned(self, *arguments: Any, **_signal: Any) -> None:
        _app, partitions = arguments
        self.member.assigned([TopicPartition(*each) for each in partitions], self.consumer_generation_id)

    def _crash(self, reason: BaseException) -> None:
        """Any of Faust's services may call this, from either thread."""
        super()._crash(reason)
        self.loop.call_soon_threadsafe(self.member.fail, reason)

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        """Create none, since a worker needs no disk."""
