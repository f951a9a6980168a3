"""Real daemons, embedded or on a real broker, behind one way to feed them and read their cost."""

import asyncio
import time
from contextlib import contextmanager

from aiokafka import AIOKafkaProducer

from benchmarks.processes import cpu_seconds, memory_mb, wait_until_idle
from tests.support.cluster import Cluster
from tests.support.daemon import Daemon
from tests.support.programs import wait_for

# Shorter than the defaults, which would only make the benchmark wait.
WINDOWS = {"grace": 2, "reorder_window": 1}
WAIT = sum(WINDOWS.values())
KAFKA_PARTITIONS = 12


class Live:
    def __init__(self, daemons, send, copies=1):
        self.daemons, self.send, self._copies = daemons, send, copies
        self._processes = [daemon.process for daemon in daemons]
        self._runs = 0

    def metric(self, name, **labels):
        return sum(daemon.metric(name, **labels) for daemon in self.daemons)

    def cpu_seconds(self):
        return sum(map(cpu_seconds, self._processes))

    def peak_mb(self):
        """Of the largest process."""
        return max(memory_mb(process, peak=True) for process in self._processes)

    def feed(self, requests):
        """As fast as they are taken. Gives the CPU seconds per span, until every run has been judged."""
        before, spans = self.cpu_seconds(), 0
        for request in requests:
            self.send(request.body)
            self._runs += request.runs * self._copies
            spans += request.spans
        time.sleep(WAIT)

        def cpu_once_judged():
            wait_until_idle(self._processes)
            used, runs = self.cpu_seconds(), self.metric("spanwatch_runs_total")
            assert runs <= self._runs, f"{runs} runs were counted and {self._runs} sent"
            return runs == self._runs and used

        return (wait_for(cpu_once_judged, "the runs to be judged", 300) - before) / spans


@contextmanager
def embedded(python, folder, **settings):
    with Daemon(folder, **WINDOWS, **settings).running(command=[python, "-m", "spanwatch"]) as daemon:

        def send(body):
            status, _, answer = daemon.send(body)
            assert status == 200, answer

        yield Live([daemon], send)


@contextmanager
def on_kafka(broker, workers, python, folder, **settings):
    """Each request is one record, as the Collector's exporter writes it."""
    cluster = Cluster(
        broker, folder, kafka_partitions=KAFKA_PARTITIONS, kafka_session_timeout=30, **WINDOWS, **settings
    )
    with cluster, asyncio.Runner() as runner:
        cluster.create_span_topic()
        for _ in range(workers):
            cluster.add_worker(python=python)
        cluster.settle()
        producer = runner.run(_started_producer(broker))
        try:
            yield Live(cluster.workers, lambda body: runner.run(producer.send_and_wait(cluster.spans, body)))
        finally:
            runner.run(producer.stop())


async def _started_producer(broker):
    producer = AIOKafkaProducer(bootstrap_servers=broker.address, max_request_size=32 << 20)
    await producer.start()
    return producer
