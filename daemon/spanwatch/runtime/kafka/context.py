"""What the parts of a worker have in common."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import structlog
from aiokafka import TopicPartition

from spanwatch.edges.notify.dispatcher import Dispatcher
from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.rules.model import RuleSet
from spanwatch.runtime.kafka.clients import Reader, Writer
from spanwatch.runtime.kafka.connection import Connection
from spanwatch.runtime.kafka.framing import Outgoing, Record
from spanwatch.runtime.kafka.health import Health
from spanwatch.runtime.kafka.messages import public_record
from spanwatch.runtime.kafka.metrics import KafkaMetrics
from spanwatch.runtime.kafka.older_workers import OlderWorkers
from spanwatch.runtime.kafka.settings import KafkaSettings
from spanwatch.runtime.kafka.topics import Topics
from spanwatch.runtime.kafka.watermarks import Backpressure, ClusterWatermarks, WallClock
from spanwatch.settings import CoreSettings

LOG_DEAD_LETTERS_EVERY = 10.0

log = structlog.get_logger()


class Lease:
    """The time for which this worker surely owns its partitions: a session timeout from the group's last answer."""

    def __init__(self, seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock = clock
        self._seconds = seconds
        self._until = clock()

    def renew(self, asked_at: float) -> None:
        self._until = max(self._until, asked_at + self._seconds)

    def holds(self) -> bool:
        return self.clock() < self._until


@dataclass
class Context:
    """The settings, clients and clocks of one worker."""

    worker: str
    rules: RuleSet
    core: CoreSettings
    settings: KafkaSettings
    topics: Topics
    partitions: int
    span_reader: Callable[[], SpanReader]
    dispatcher: Dispatcher
    metrics: KafkaMetrics
    health: Health
    connection: Connection
    writer: Writer
    snapshot_reader: Reader
    offset_reader: Reader
    lease: Lease
    watermarks: ClusterWatermarks
    skipped_backlog: dict[TopicPartition, int] = field(default_factory=dict)
    """Where to begin in the source partitions that are not read from their start."""
    older: OlderWorkers = field(default_factory=OlderWorkers)
    wall: WallClock = field(default_factory=WallClock)
    backpressure: Backpressure = field(default_factory=Backpressure)
    watermark_advanced: asyncio.Event = field(default_factory=asyncio.Event)
    alerts_released: asyncio.Event = field(default_factory=asyncio.Event)
    _logged_at: float = -LOG_DEAD_LETTERS_EVERY

    def dead_letter(self, record: Record, reason: str) -> Outgoing:
        """Report an undecodable record by its position alone, since its content has not been redacted."""
        self.metrics.dead_letters.labels(record.topic).inc()
        reason = reason[:500].encode(errors="replace").decode()
        letter = {"topic": record.topic, "partition": record.partition, "offset": record.offset, "reason": reason}
        if time.monotonic() - self._logged_at >= LOG_DEAD_LETTERS_EVERY:
            self._logged_at = time.monotonic()
            log.warning("a Kafka record cannot be decoded", **letter, all_listed_in=self.topics.dead_letters)
        return public_record(self.topics.dead_letters, f"{record.topic}:{record.partition}:{record.offset}", letter)
