"""Several `spanwatch serve` workers on a real broker, with topics of their own."""

import json
import sys
import time
from contextlib import ExitStack

from tests.support.daemon import Daemon
from tests.support.kafka import unique_name
from tests.support.programs import wait_for

PARTITIONS = 4
SOURCE_PARTITIONS = 3
FORBID_WIPING = """\
version: 1
rules:
  - name: no-wiping
    detector: policy
    severity: critical
    policy: {forbidden_tools: [wipe_disk]}
"""


class Cluster(ExitStack):
    """A group of workers. Further keyword arguments are settings, as for `Daemon`."""

    def __init__(self, broker, folder, prefix=None, **settings):
        super().__init__()
        self.broker, self.folder, self.prefix = broker, folder, prefix or unique_name()
        self.spans, self.logs = f"{self.prefix}.spans", f"{self.prefix}.logs"
        self.workers = []
        self._started = 0
        self.settings = {
            "kafka_brokers": broker.address,
            "kafka_topic_prefix": self.prefix,
            "kafka_span_topics": self.spans,
            "kafka_log_topics": self.logs,
            "kafka_partitions": PARTITIONS,
            "kafka_session_timeout": 6,
            "grace": 2,
            "reorder_window": 1,
        } | settings

    def create_span_topic(self):
        # Its records may be dated long ago.
        self.broker.create_topic(self.spans, SOURCE_PARTITIONS, retention_ms=-1, max_message_bytes=32 << 20)

    def add_worker(self, prelude="", python=sys.executable, **settings):
        """Start a worker without waiting for it. It first runs `prelude`, to shorten a wait or plant a fault."""
        command = [python, "-c", f"{prelude}\nimport spanwatch.__main__"] if prelude else [python, "-m", "spanwatch"]
        self._started += 1
        worker = Daemon(self.folder / f"worker-{self._started}", **(self.settings | settings))
        self.workers.append(self.enter_context(worker.running(ready=False, command=command)))
        return worker

    def kill(self, worker):
        worker.kill()
        self.workers.remove(worker)

    def terminate(self, worker):
        """Gives its exit status."""
        self.workers.remove(worker)
        worker.process.terminate()
        return worker.process.wait(60)

    def wait(self, condition, what, seconds=120):
        def while_all_live():
            for worker in self.workers:
                assert worker.process.poll() is None, f"a worker exited:\n{worker.log[-6000:]}"
            # A scrape of every worker is too costly to repeat ten times a second.
            return condition() or time.sleep(0.3)

        return wait_for(while_all_live, what, seconds)

    def settle(self, sources=SOURCE_PARTITIONS):
        """Wait until every worker has partitions, and every partition is being read."""
        partitions = 2 * self.settings["kafka_partitions"] + sources

        def shared():
            owned = [worker.metric("spanwatch_kafka_partitions", state="active") for worker in self.workers]
            return all(owned) and sum(owned) == partitions

        self.wait(shared, "the workers to share the partitions")

    def metric(self, name, **labels):
        return sum(worker.metric(name, **labels) for worker in self.workers)

    def wait_for_runs(self, count, **labels):
        self.wait(lambda: self.metric("spanwatch_runs_total", **labels) >= count, f"{count} runs")

    def wait_until_judged(self, moment):
        """Until all that had reached Kafka by then, and could close, has been judged."""
        wait = float(self.settings["grace"]) + float(self.settings["reorder_window"]) + 4

        def passed():
            return all(
                time.time() - each.metric("spanwatch_kafka_delay_seconds") > moment + wait for each in self.workers
            )

        self.wait(passed, "the judges' clock")

    def runs_by_agent(self):
        return {agent["agent"]: agent["runs"] for agent in self.workers[0].json("/api/v1/agents")["agents"]}

    def documents(self, topic):
        """The JSON records of `alerts` or `dead-letters`."""
        return [json.loads(record.value) for record in self.broker.records(f"{self.prefix}-{topic}")]
