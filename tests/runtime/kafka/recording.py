"""Record all that the workers of a release leave in Kafka, for the tests of an upgrade.

    python -m tests.runtime.kafka.recording RELEASE/.venv/bin/python tests/fixtures/kafka/VERSION.json.gz

Run it once for each release that changes a stored format. The recording of a release never changes.
"""

import gzip
import json
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import msgspec

from spanwatch.edges.web.client import ApiClient
from tests.support.cluster import FORBID_WIPING, SOURCE_PARTITIONS, Cluster
from tests.support.kafka import Broker
from tests.support.kafka_load import spans_of, wiping_run
from tests.support.wire import agent_run, as_protobuf, request

PREFIX = "released"
PARTITIONS = 2
TOPICS = [f"{PREFIX}-{name}" for name in ("steps", "steps-state", "runs", "runs-state", "control", "alerts")]
TOPICS += [f"{PREFIX}-dead-letters", f"{PREFIX}.spans"]
EARLY_RUNS, LATE_RUNS = 30, 3
"""Runs of the agent `support` that were sent before the last snapshots, and after them."""
OPEN_TRACES = (101, 102)
"""Traces of the agent `support` whose root was never sent."""
OPEN_CALLS = 4

SMALL_FRAGMENTS = """
from spanwatch.runtime.kafka import framing
framing.FRAGMENT_BYTES = 1000
"""


class Record(msgspec.Struct):
    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes]]


class Recording(msgspec.Struct):
    began_at: float
    ended_at: float
    topics: dict[str, list[Record]]

    @classmethod
    def read(cls, path):
        return msgspec.json.decode(gzip.decompress(path.read_bytes()), type=cls)

    def write(self, path):
        path.write_bytes(gzip.compress(msgspec.json.encode(self), mtime=0))


@contextmanager
def webhook():
    """A receiver at `url` that lists what it accepts in `bodies`, and accepts nothing once `status` is an error."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body, status = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), server.status
            if status == 200:
                server.bodies.append(body)
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.status, server.bodies = f"http://127.0.0.1:{server.server_port}/", 200, []
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def released_cluster(broker, folder, receiver):
    (folder / "rules.yaml").write_text(FORBID_WIPING)
    settings = {"rules": folder / "rules.yaml", "webhook_url": receiver.url, "kafka_partitions": PARTITIONS}
    return Cluster(broker, folder, PREFIX, **settings)


def open_run(trace, began_at):
    """The children of one of `OPEN_TRACES`, and its root."""
    *children, root = spans_of(agent_run(trace, began_at - 10, calls=OPEN_CALLS))
    return request(*children), request(root)


def send(cluster, documents):
    records = [{"value": as_protobuf(each), "partition": n % SOURCE_PARTITIONS} for n, each in enumerate(documents)]
    cluster.broker.produce(cluster.spans, records)


def play(cluster, receiver, began_at):
    """The alert on the agent `paged` is delivered, and that on `unpaged` is not. Both go on firing."""
    runs = [agent_run(trace, began_at - 10) for trace in range(1, EARLY_RUNS + LATE_RUNS + 1)]
    cluster.broker.produce(cluster.spans, [b"\xff not OTLP"])
    send(cluster, runs[:EARLY_RUNS] + [open_run(trace, began_at)[0] for trace in OPEN_TRACES])
    send(cluster, [wiping_run(201, began_at - 10, "paged"), agent_run(202, began_at - 10, service="reset")])
    cluster.wait(lambda: receiver.bodies, "the page")
    cluster.wait_for_runs(EARLY_RUNS + 2)
    ApiClient(cluster.workers[0].web_url).reset("reset")

    receiver.status = 503
    send(cluster, [wiping_run(203, began_at - 10, "unpaged")])
    cluster.wait(lambda: len(cluster.documents("alerts")) == 2, "the second alert")
    # Each partition that has changed stores a snapshot within ten seconds.
    cluster.wait_until_judged(time.time() + 8)
    # The workers ask each other, which leaves questions and answers in the control topic.
    for worker in cluster.workers:
        worker.json("/api/v1/agents")
        worker.json("/api/v1/alerts")

    # A changed partition would store a snapshot at once, so the last runs are only let in, and not waited for.
    read = cluster.metric("spanwatch_kafka_records_total", topic=cluster.spans)
    send(cluster, runs[EARLY_RUNS:])
    cluster.wait(lambda: cluster.metric("spanwatch_kafka_records_total", topic=cluster.spans) > read, "the last runs")


def record(python, folder):
    with (
        Broker(folder).running() as broker,
        webhook() as receiver,
        released_cluster(broker, folder, receiver) as cluster,
    ):
        cluster.create_span_topic()
        workers = [cluster.add_worker(SMALL_FRAGMENTS, python) for _ in range(2)]
        cluster.settle()
        began_at = time.time()
        play(cluster, receiver, began_at)
        for worker in workers:
            cluster.kill(worker)
        topics = {topic: broker.records(topic) for topic in TOPICS}
        return Recording(began_at, time.time(), msgspec.convert(topics, dict[str, list[Record]], from_attributes=True))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record(sys.argv[1], Path(scratch)).write(Path(sys.argv[2]))
