from prometheus_client import CollectorRegistry, generate_latest

from spanwatch.edges.notify.metrics import DeliveryMetrics
from spanwatch.tools.drill.delivery import Deliveries


def test_a_receiver_fails_a_drill_by_a_queue_or_a_new_refusal_but_not_by_an_old_one():
    registry = CollectorRegistry()
    metrics = DeliveryMetrics(registry)
    metrics.dropped.labels("mended", "rejected").inc()
    before = Deliveries.parse(generate_latest(registry).decode())
    metrics.sent.labels("mended").inc()
    metrics.pending.labels("mended").set(0)
    metrics.pending.labels("down").set(1)
    metrics.dropped.labels("refusing", "rejected").inc()
    after = Deliveries.parse(generate_latest(registry).decode())
    assert (after.failing_since(before), after.receivers) == (["down", "refusing"], ["down", "mended", "refusing"])
