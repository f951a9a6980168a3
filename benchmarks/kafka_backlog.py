"""The peak memory of one worker that starts on a compressed backlog of spans which carry their history.

Run from the repository's root: .venv/bin/python -m benchmarks.kafka_backlog
"""

import argparse
import asyncio
import json
import random
import sys
import tempfile
import time
from pathlib import Path

from aiokafka import AIOKafkaProducer

from benchmarks.processes import cpu_seconds, memory_mb
from tests.support.cluster import Cluster
from tests.support.kafka import Broker
from tests.support.release import as_release
from tests.support.wire import as_protobuf, request, span

TARGET_MB = 512
RECORD_BYTES = 800_000
TRACE = 0x1234567890ABCDEF1234567890ABCDEF
CASES = {
    "zstd": {"codec": "zstd"},
    "zstd-repetitive": {"codec": "zstd", "words": 1, "partitions": 8, "records": 200},
    "zstd-large-batches": {"codec": "zstd", "words": 1, "partitions": 4, "records": 400, "batch_bytes": 400 << 20},
    "gzip-repetitive": {"codec": "gzip", "words": 1, "partitions": 8, "records": 200},
    "lz4-repetitive": {"codec": "lz4", "words": 1, "partitions": 8, "records": 200},
    "snappy": {"codec": "snappy", "records": 20},
    "none": {"codec": None, "records": 10},
}


def conversation(words, chance):
    """One run as a request of `RECORD_BYTES`. Each model span repeats the turns before it."""
    vocabulary = ["".join(chance.choices("abcdefghijklmnop", k=6)) for _ in range(words)]
    at, history, spans, size = time.time() - 600, [], [], 0
    while size < RECORD_BYTES:
        text = " ".join(chance.choices(vocabulary, k=140))
        history.append({"role": "user", "parts": [{"type": "text", "content": text}]})
        values = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": json.dumps(history)}
        spans.append(span(TRACE, 2 + len(spans), 1, at + len(spans), values))
        size += len(values["gen_ai.input.messages"])
    return as_protobuf(request(*spans, span(TRACE, 1, 0, at, {"gen_ai.operation.name": "invoke_agent"})))


async def fill(cluster, codec, words=4000, partitions=24, records=55, batch_bytes=1):
    body = conversation(words, random.Random(1))
    options = {"compression_type": codec, "max_batch_size": batch_bytes, "request_timeout_ms": 120_000}
    async with AIOKafkaProducer(bootstrap_servers=cluster.broker.address, **options) as producer:
        for partition in range(partitions):
            batch = producer.create_batch()
            for trace in range(partition * records + 1, (partition + 1) * records + 1):
                fields = {"key": None, "value": body.replace(TRACE.to_bytes(16), trace.to_bytes(16)), "timestamp": None}
                if batch.append(**fields) is None:
                    await (await producer.send_batch(batch, cluster.spans, partition=partition))
                    (batch := producer.create_batch()).append(**fields)
            await (await producer.send_batch(batch, cluster.spans, partition=partition))
    return partitions * records, partitions * records * len(body)


def measure(broker, folder, case, prelude):
    with Cluster(broker, folder, kafka_partitions=12) as cluster:
        broker.create_topic(cluster.spans, case.get("partitions", 24), max_message_bytes=8 << 20)
        runs, size = asyncio.run(fill(cluster, **case))
        stored = sum(file.stat().st_size for file in broker.data.glob(f"{cluster.spans}-*/*.log"))
        worker = cluster.add_worker(prelude)
        cluster.wait(lambda: worker.metric("spanwatch_runs_total") >= runs, "the backlog", 900)
        return {
            "runs": runs,
            "counted": int(worker.metric("spanwatch_runs_total")),
            "backlog_mb": round(size / 1e6),
            "compression": round(size / stored),
            "peak_mb": round(memory_mb(worker.process, peak=True)),
            "cpu_seconds": round(cpu_seconds(worker.process), 1),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", choices=CASES, help="all unless given")
    parser.add_argument("--release", action="store_true", help="measure the last release")
    options = parser.parse_args()
    passed = True
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder)).running() as broker:
        for name in options.case or CASES:
            found = measure(broker, Path(folder) / name, CASES[name], as_release() if options.release else "")
            print(json.dumps({"case": name} | found), flush=True)
            passed &= found["peak_mb"] <= TARGET_MB and found["counted"] == found["runs"]
    return passed


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
