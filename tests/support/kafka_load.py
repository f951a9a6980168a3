"""Steady traffic into a `Cluster` that keeps count of what it sent, and the faults to put the cluster through."""

import asyncio
import json
import signal
import threading
import time
from collections import Counter
from contextlib import closing
from itertools import count

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from spanwatch.edges.web.client import ApiClient
from spanwatch.tools.backtest.source import Source
from tests.support.cluster import SOURCE_PARTITIONS
from tests.support.wire import agent_run, as_protobuf, request

AGENTS = 50
CALLS_PER_RUN = 3
ROUND_SECONDS = 0.5
LONGEST_LOAD = 3600


def spans_of(document):
    return document["resourceSpans"][0]["scopeSpans"][0]["spans"]


def wiping_run(trace, at, service):
    """It breaks the rule in `FORBID_WIPING`."""
    run = agent_run(trace, at, service=service, calls=CALLS_PER_RUN)
    return json.loads(json.dumps(run).replace("get_order", "wipe_disk"))


class Load(threading.Thread):
    """Each run is scattered over the source partitions. Every few seconds a new agent breaks a rule, once."""

    def __init__(self, cluster, runs_per_second, offence_every=4):
        super().__init__(daemon=True)
        self.sent = Counter()
        self.offenders = set()
        self._cluster = cluster
        self._runs_per_round = round(runs_per_second * ROUND_SECONDS)
        self._rounds_per_offence = round(offence_every / ROUND_SECONDS)
        self._enough = threading.Event()
        self._finished = False

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, failure, *_):
        self._enough.set()
        if not failure:
            self.join(120)
            assert self._finished, "the load could not send its last round"

    def run(self):
        asyncio.run(asyncio.wait_for(self._send_rounds(), LONGEST_LOAD))
        self._finished = True

    async def _send_rounds(self):
        traces = count(1)
        for number in count():
            runs = {}
            for _ in range(self._runs_per_round):
                trace = next(traces)
                service = f"agent-{trace % AGENTS}"
                runs[trace] = service, agent_run(trace, time.time() - 5, service=service, calls=CALLS_PER_RUN)
            if number % self._rounds_per_offence == 0:
                trace, service = next(traces), f"offender-{number}"
                runs[trace] = service, wiping_run(trace, time.time() - 5, service)
                self.offenders.add(service)
            # As from an SDK, a root is sent only after its children.
            await self._send([(service, span) for service, run in runs.values() for span in spans_of(run)[:-1]])
            await self._send([(service, spans_of(run)[-1]) for service, run in runs.values()])
            self.sent.update(service for service, _ in runs.values())
            if self._enough.wait(ROUND_SECONDS):
                return

    async def _send(self, spans):
        bodies = [
            b"".join(as_protobuf(request(span, service=service)) for service, span in spans[number::SOURCE_PARTITIONS])
            for number in range(SOURCE_PARTITIONS)
        ]
        while True:
            producer = AIOKafkaProducer(
                bootstrap_servers=self._cluster.broker.address, acks="all", request_timeout_ms=5000
            )
            try:
                await producer.start()
                for number, body in enumerate(bodies):
                    await producer.send_and_wait(self._cluster.spans, body, partition=number)
                return
            except (KafkaError, OSError):
                await asyncio.sleep(0.5)
            finally:
                await producer.stop()


def kept_runs(worker):
    source = Source(ApiClient(worker.web_url))
    with closing(source.fetch(None, on_problem=print)) as kept:
        return Counter(run.agent.name for run in kept.runs(source.rules))


def tally(cluster, load, receiver, keeps_runs=True):
    """What became of the load, once all of it has been judged."""
    cluster.settle()
    cluster.wait_until_judged(time.time())
    cluster.wait(lambda: cluster.metric("spanwatch_pending_runs") == 0, "the judges")
    counted = Counter(cluster.runs_by_agent())

    def paged():
        return {alert["labels"]["agent"] for alert in receiver.notified("firing")}

    deadline = time.monotonic() + 30
    cluster.wait(lambda: load.offenders <= paged() or time.monotonic() > deadline, "the pages")
    published = {(each["agent"], each["id"]) for each in cluster.documents("alerts") if each["rule"] == "no-wiping"}
    agents = Counter(agent for agent, _ in published)
    return {
        "runs_not_kept": (load.sent - kept_runs(cluster.workers[0])).total() if keeps_runs else 0,
        "runs_lost": (load.sent - counted).total(),
        "runs_doubled": (counted - load.sent).total(),
        "tool_calls_miscounted": abs(cluster.metric("spanwatch_tool_calls_total") - CALLS_PER_RUN * load.sent.total()),
        "alerts_lost": len(load.offenders - (paged() & agents.keys())),
        "alerts_under_a_second_identity": agents.total() - len(agents),
    }


def kill_worker(cluster, worker):
    """Gives the seconds until the others read all of its partitions."""
    began = time.monotonic()
    cluster.kill(worker)
    cluster.settle()
    return time.monotonic() - began


def freeze_worker(cluster, worker):
    """Until the others have taken over; it then wakes in the belief that it still owns its partitions."""
    cluster.workers.remove(worker)
    worker.process.send_signal(signal.SIGSTOP)
    try:
        cluster.settle()
    finally:
        worker.process.send_signal(signal.SIGCONT)
        cluster.workers.append(worker)
