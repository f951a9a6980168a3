"""What the parts of a worker share."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec
import structlog

from spanwatch.edges.notify.dispatcher import Dispatcher
from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.rules.model import RuleSet
from spanwatch.runtime.kafka.clients import Reader, Writer
from spanwatch.runtime.kafka.framing import PUBLIC_VERSION, Outgoing, Record
from spanwatch.runtime.kafka.metrics import KafkaMetrics
from spanwatch.runtime.kafka.settings import KafkaSettings
from spanwatch.runtime.kafka.topics import Topics
from spanwatch.runtime.kafka.watermarks import ClusterClock, WallClock
from spanwatch.settings import CoreSettings

LOG_DEAD_LETTERS_EVERY = 10.0

log = structlog.get_logger()


class Lease:
    """The group gives a worker's partitions away no sooner than a session timeout after it last heard from it."""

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
    worker: str
    rules: RuleSet
    core: CoreSettings
    settings: KafkaSettings
    topics: Topics
    partitions: int
    step_reader: Callable[[], SpanReader]
    dispatcher: Dispatcher
    metrics: KafkaMetrics
    writer: Writer
    snapshot_reader: Reader
    lease: Lease
    clock: ClusterClock
    wall: WallClock = field(default_factory=WallClock)
    moved: Callable[[], None] = lambda: None
    """Called when a partition's mark has advanced."""
    _logged_at: float = -LOG_DEAD_LETTERS_EVERY

    def dead_letter(self, record: Record, reason: str) -> Outgoing:
        """Only the position and the reason: the record's content has not been redacted."""
        self.metrics.dead_letters.labels(record.topic).inc()
        reason = reason[:500].encode(errors="replace").decode()
        letter = {"topic": record.topic, "partition": record.partition, "offset": record.offset, "reason": reason}
        if time.monotonic() - self._logged_at >= LOG_DEAD_LETTERS_EVERY:
            self._logged_at = time.monotonic()
            log.warning("a Kafka record cannot be decoded", **letter, all_listed_in=self.topics.dead_letters)
        key = f"{record.topic}:{record.partition}:{record.offset}".encode()
        return Outgoing(self.topics.dead_letters, None, msgspec.json.encode({"version": PUBLIC_VERSION} | letter), key)
