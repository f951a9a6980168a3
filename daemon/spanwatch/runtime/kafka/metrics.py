"""The health metrics of a Kafka worker."""

from __future__ import annotations

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

_SECONDS = (0.01, 0.1, 0.5, 1, 2.5, 5, 10, 30, 60)


class KafkaMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(f"spanwatch_kafka_{name}", text, labels, registry=registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"spanwatch_kafka_{name}", text, labels, registry=registry)

        def histogram(name: str, text: str) -> Histogram:
            return Histogram(f"spanwatch_kafka_{name}", text, buckets=_SECONDS, registry=registry)

        self.connected = gauge("connected", "1 while this worker can write to Kafka and read it back.")
        self.partitions = gauge("partitions", "Partitions that this worker owns: active or recovering.", "state")
        self.lag = gauge("consumer_lag_records", "Unread records in an owned partition.", "topic", "partition")
        self.delay = gauge("delay_seconds", "How far the slowest partition holds back the judges' clock.")
        self.records = counter("records", "Records read.", "topic")
        self.dead_letters = counter("dead_letters", "Records that could not be decoded, wholly or in part.", "topic")
        self.rejected = counter("rejected_spans", "Invalid spans and log records that were left out.", "topic")
        self.expired = counter("expired_records", "Records that retention removed before they were read.", "topic")
        self.skipped = Counter(
            "spanwatch_skipped_inputs", "Inputs on which the pipeline failed; the log has the cause.", registry=registry
        )
        self.repeats = counter("repeats", "Spans and runs that came again after a recovery, and were dropped.", "kind")
        self.rebalances = counter("rebalances", "Assignments that this worker has received.")
        self.recovery = histogram("recovery_seconds", "From the assignment of a partition until it can be read.")
        self.snapshots = histogram("snapshot_seconds", "Time to take and store a partition's snapshot.")
        self.snapshot_bytes = counter("snapshot_bytes", "Snapshots stored, before compression.")
