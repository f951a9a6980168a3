"""Wait for the brokers, run a worker, and report its health."""

from __future__ import annotations

import asyncio
import logging
import secrets
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import AsyncExitStack

import structlog
from prometheus_client import CollectorRegistry

from spanwatch.edges.notify.dispatcher import Dispatcher
from spanwatch.interfaces import Overloaded
from spanwatch.pipeline.alerts.fleet import FleetIncident
from spanwatch.pipeline.alerts.model import Alert
from spanwatch.pipeline.alerts.mutes import Mute, check_room, log_fields
from spanwatch.pipeline.assembly.assembler import Assembler
from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.pipeline.extract.reduced_span import ReducedSpan
from spanwatch.pipeline.history.blocks import Block, Unwritten
from spanwatch.pipeline.history.paging import Wanted
from spanwatch.pipeline.judging.inputs import JudgeInput
from spanwatch.pipeline.judging.judge import Judge
from spanwatch.pipeline.judging.views import AgentView
from spanwatch.rules.model import RuleSet
from spanwatch.runtime.history import HistoryKeeper
from spanwatch.runtime.kafka.clients import Reader, Writer
from spanwatch.runtime.kafka.connection import BROKER_ERRORS, RETRY_SECONDS, Connection, as_user_error, describe
from spanwatch.runtime.kafka.context import Context, Lease
from spanwatch.runtime.kafka.health import Health
from spanwatch.runtime.kafka.history_topic import HistoryTopic
from spanwatch.runtime.kafka.messages import partition_of_agent
from spanwatch.runtime.kafka.metrics import KafkaMetrics
from spanwatch.runtime.kafka.settings import KafkaSettings
from spanwatch.runtime.kafka.starting import backlog_to_skip
from spanwatch.runtime.kafka.stateful import AssemblyPartition, JudgingPartition, StatefulPartition
from spanwatch.runtime.kafka.topics import NotVisibleYet, Topics, prepare_topics
from spanwatch.runtime.kafka.watermarks import ClusterWatermarks
from spanwatch.runtime.kafka.worker import Worker
from spanwatch.settings import CoreSettings, load_settings
from spanwatch_detectors.facts import AgentKey

WARN_EVERY = 30.0
MAX_MISSED_CHECKS = 4
"""A worker that has just started, or was frozen, needs a moment for its first record to come back."""

log = structlog.get_logger()


class KafkaRuntime:
    """The `Runtime` on Kafka. It exists before the brokers can be reached, and creates its `Worker` once they can."""

    def __init__(
        self,
        rules: RuleSet,
        core: CoreSettings,
        dispatcher: Dispatcher,
        registry: CollectorRegistry,
        reader: Callable[[], SpanReader],
    ) -> None:
        self._rules = rules
        self._core = core
        self._dispatcher = dispatcher
        self._span_reader = reader
        self._settings = load_settings(KafkaSettings)
        self._connection = Connection(self._settings)
        self._health = Health()
        self._worker: Worker | None = None
        self._stopping = asyncio.Event()
        self._failure: BaseException | None = None
        self._warned_at: float | None = None
        self._metrics = KafkaMetrics(registry)
        self._metrics.connected.set_function(lambda: self._health.connected(time.monotonic()))
        self._metrics.delay.set_function(self._delay)
        self._metrics.partitions.labels("active").set_function(lambda: self._count_partitions(recovered=True))
        self._metrics.partitions.labels("recovering").set_function(lambda: self._count_partitions(recovered=False))
        self.history_topic = HistoryTopic(self._settings, core)
        self.history = HistoryKeeper(self.history_topic, self._own_unwritten, self._unwritten, core, registry)
        _quieten_libraries()

    async def run(self) -> None:
        async with AsyncExitStack() as cleanup:
            working = asyncio.create_task(self._work(cleanup))
            working.add_done_callback(lambda task: None if task.cancelled() else self._fail(task.exception()))
            try:
                await self._stopping.wait()
            finally:
                working.cancel()
                await asyncio.wait([working])
        if self._failure:
            raise self._failure

    def stop(self) -> None:
        self._stopping.set()

    def set_rules(self, rules: RuleSet) -> None:
        self._rules = rules
        if worker := self._worker:
            worker.context.rules = rules
            for partition in worker.ownership.partitions.values():
                if isinstance(partition, StatefulPartition):
                    partition.set_rules(rules)

    def unready(self) -> str | None:
        """Owning partitions is not required, or a rolling update could wait for a worker that gets none."""
        if self._stopping.is_set():
            return "shutting down"
        return None if self._health.connected(time.monotonic()) else "not connected to Kafka"

    def stuck(self) -> str | None:
        return self._health.stuck()

    def assemblers(self) -> Sequence[Assembler]:
        owned = self._worker.ownership.active(AssemblyPartition) if self._worker else []
        return [partition.stage.assembler for partition in owned]

    def just_ended(self) -> list[Alert]:
        owned = self._worker.ownership.active(JudgingPartition) if self._worker else []
        return [alert for partition in owned for alert in partition.stage.outbox.just_ended()]

    def snapshot_soon(self) -> None:
        """Nothing is needed, as each alert waits for a snapshot before it is sent."""

    def judges(self) -> Sequence[Judge]:
        owned = self._worker.ownership.active(JudgingPartition) if self._worker else []
        return [partition.stage.judge for partition in owned]

    async def submit(self, spans: Sequence[ReducedSpan]) -> None:
        await self._ready_worker().submit(spans)

    async def send_command(self, message: JudgeInput) -> None:
        await self._ready_worker().send_command(message)

    async def agents(self) -> list[AgentView]:
        return await self._ready_worker().queries.agents()

    async def agent(self, key: AgentKey, task_types: Collection[str] | None = None) -> AgentView | None:
        return await self._ready_worker().queries.agent(key, task_types)

    async def alerts(self) -> list[Alert]:
        return await self._ready_worker().queries.alerts()

    async def export_agent(self, key: AgentKey) -> bytes | None:
        return await self._ready_worker().queries.export_agent(key)

    async def fleet_incidents(self) -> list[FleetIncident]:
        return await self._ready_worker().queries.fleet_incidents()

    def is_muted(self, alert: Alert) -> bool:
        if (worker := self._worker) is None:
            return False
        number = partition_of_agent(alert.agent, worker.context.partitions)
        owned = (each for each in worker.ownership.all(JudgingPartition) if each.address.partition == number)
        return any(each.stage.outbox.muter.is_muted(alert, time.time()) for each in owned)

    async def mutes(self) -> list[Mute]:
        return await self._ready_worker().queries.mutes()

    async def add_mute(self, mute: Mute) -> None:
        check_room(await self.mutes())
        await self._ready_worker().queries.put_mute(mute)
        log.info("mute added", **log_fields(mute))

    async def remove_mute(self, mute_id: str, by: str = "") -> bool:
        found = [mute.removed(by, time.time()) for mute in await self.mutes() if mute.id == mute_id]
        for mute in found:
            await self._ready_worker().queries.put_mute(mute)
            log.info("mute removed", **log_fields(mute))
        return bool(found)

    def _own_unwritten(self) -> list[Unwritten]:
        return [partition.stage.unwritten for partition in self._ready_worker().ownership.active(JudgingPartition)]

    async def _unwritten(self, wanted: Wanted) -> list[Block]:
        return await self._ready_worker().queries.unwritten(wanted)

    def _ready_worker(self) -> Worker:
        if (reason := self.unready()) or self._worker is None:
            raise Overloaded(reason or "starting", 2)
        return self._worker

    def _fail(self, error: BaseException | None) -> None:
        if not self._stopping.is_set():
            self._failure = error
            self._stopping.set()

    async def _work(self, cleanup: AsyncExitStack) -> None:
        while self._worker is None:
            try:
                self._worker = await self._connect(cleanup)
            except NotVisibleYet:
                await asyncio.sleep(0.2)
            except BROKER_ERRORS as problem:
                if mistake := as_user_error(problem):
                    raise mistake from None
                self._connection.denials.check(problem)
                self._dispatcher.keep_firing(True)
                self._warn_unreachable(problem)
                await asyncio.sleep(RETRY_SECONDS)
        self._connection.denials.began_working()
        self._worker.start()
        cleanup.push_async_callback(self._worker.stop)
        await self._watch_connection()

    async def _connect(self, cleanup: AsyncExitStack) -> Worker:
        settings, connection = self._settings, self._connection
        if problem := await connection.diagnose():
            raise problem
        topics = Topics.named(settings.kafka_topic_prefix)
        found = await prepare_topics(connection, settings, topics)
        async with AsyncExitStack() as clients:
            writer = Writer(connection)
            snapshots, offsets = Reader(connection, "snapshots"), Reader(connection, "offsets")
            clients.push_async_callback(lambda: asyncio.gather(writer.close(), snapshots.close(), offsets.close()))
            await snapshots.start()
            await offsets.start()
            skipped = await backlog_to_skip(connection, settings, found, offsets)
            cleanup.push_async_exit(clients.pop_all())
        name, partitions = secrets.token_hex(8), found[topics.steps]
        context = Context(
            worker=name,
            rules=self._rules,
            core=self._core,
            settings=settings,
            topics=topics,
            partitions=partitions,
            span_reader=self._span_reader,
            dispatcher=self._dispatcher,
            metrics=self._metrics,
            health=self._health,
            connection=connection,
            writer=writer,
            snapshot_reader=snapshots,
            offset_reader=offsets,
            lease=Lease(settings.kafka_session_timeout),
            watermarks=ClusterWatermarks(name, partitions),
            skipped_backlog=skipped,
        )
        for topic in (*settings.source_topics, topics.steps, topics.runs):
            self._metrics.dead_letters.labels(topic)
            self._metrics.expired.labels(topic)
        for topic in settings.source_topics:
            self._metrics.rejected.labels(topic)
        return Worker(context, found, self._fail)

    async def _watch_connection(self) -> None:
        was_connected, misses = False, 0
        while True:
            await asyncio.sleep(RETRY_SECONDS)
            connected = self._health.connected(time.monotonic())
            misses = 0 if connected else misses + 1
            self._dispatcher.keep_firing(misses > MAX_MISSED_CHECKS)
            if connected and not was_connected:
                self._warned_at = None
                log.info("connected to Kafka", brokers=self._connection.brokers, group=self._settings.group_id)
            elif misses > MAX_MISSED_CHECKS:
                problem = await self._connection.diagnose()
                self._warn_unreachable(problem or TimeoutError("what is written does not come back"))
            was_connected = connected

    def _warn_unreachable(self, problem: BaseException) -> None:
        if self._warned_at is None or time.monotonic() - self._warned_at >= WARN_EVERY:
            self._warned_at = time.monotonic()
            log.warning("Kafka is not reachable; retrying", brokers=self._connection.brokers, reason=describe(problem))

    def _delay(self) -> float:
        return self._worker.ticker.delay() if self._worker else float("nan")

    def _count_partitions(self, recovered: bool) -> int:
        worker = self._worker
        owned = worker.ownership.partitions.values() if worker and worker.context.lease.holds() else ()
        return sum((partition.position is not None) == recovered for partition in owned)


def _quieten_libraries() -> None:
    """Silence aiokafka and Faust, which log several errors a second in an outage. The runtime logs it once."""
    if not logging.getLogger().isEnabledFor(logging.INFO):
        for name in ("aiokafka", "faust", "mode", "spanwatch.runtime.kafka.faust_adapter"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
