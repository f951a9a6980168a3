"""The health of delivery."""

from __future__ import annotations

from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram


class DeliveryMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        counter = partial(Counter, labelnames=["receiver"], registry=registry)
        gauge = partial(Gauge, labelnames=["receiver"], registry=registry)
        self.sent = counter("spanwatch_notifications_sent_total", "Alert transitions that a receiver accepted.")
        self.failures = counter(
            "spanwatch_notification_failures_total",
            "Attempts to reach a receiver that failed, whether or not they are tried again.",
        )
        self.dropped = counter(
            "spanwatch_notifications_dropped_total",
            "Alert transitions that will never be delivered: rejected, overflow or receiver_removed.",
            labelnames=["receiver", "reason"],
        )
        self.pending = gauge("spanwatch_notifications_pending", "Alert transitions that wait for a receiver.")
        self.oldest = gauge(
            "spanwatch_notification_oldest_pending_seconds",
            "How long the next transition for a receiver has waited; 0 when none does.",
        )
        self.delay = Histogram(
            "spanwatch_notification_delay_seconds",
            "Time from judging an alert transition to a receiver accepting it.",
            ["receiver"],
            buckets=(0.01, 0.05, 0.25, 1, 5, 30, 300, 3600),
            registry=registry,
        )
