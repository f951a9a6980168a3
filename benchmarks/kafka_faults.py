"""Put three workers on real brokers through seeded faults, and count what was lost or doubled.

Run from the repository's root: .venv/bin/python -m benchmarks.kafka_faults
"""

import argparse
import json
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.support.alertmanager import alertmanager
from tests.support.cluster import FORBID_WIPING, Cluster
from tests.support.kafka import Broker, ReplicatedBrokers
from tests.support.kafka_load import Load, freeze_worker, kill_worker, tally

WORKERS = 3
PARTITIONS = 12
TAKEOVER_TARGET = 30.0
FAULTS = {"kill": 8, "kill_two": 2, "terminate": 2, "join": 3, "freeze": 2, "restart_broker": 1, "kill_broker": 2}
"""With their weights."""


def inflict(fault, cluster, chance):
    """Gives the seconds that the takeover took, after a kill."""
    victim, other = chance.sample(cluster.workers, 2)
    match fault:
        case "kill":
            return kill_worker(cluster, victim)
        case "kill_two":
            # The second dies around the time when it is taking over from the first.
            cluster.kill(other)
            time.sleep(chance.uniform(8, 12))
            return kill_worker(cluster, victim)
        case "terminate":
            assert cluster.terminate(victim) == 0, victim.log
        case "join":
            cluster.add_worker()
        case "freeze":
            freeze_worker(cluster, victim)
        case "restart_broker" | "kill_broker":
            broker = chance.choice(cluster.broker.brokers) if cluster.broker.replication > 1 else cluster.broker
            (broker.stop if fault == "restart_broker" else broker.kill)()
            time.sleep(chance.uniform(0, 10))
            broker.start()
            if cluster.broker.replication > 1:
                # A second broker that fails before this one has caught up would be an outage, and test no failover.
                cluster.broker.wait_until_in_sync()
    return None


def measure(folder, options):
    chance = random.Random(options.seed)
    faults = options.only or chance.choices(list(FAULTS), list(FAULTS.values()), k=options.faults)
    (folder / "rules.yaml").write_text(FORBID_WIPING)
    takeovers = []
    brokers = ReplicatedBrokers(folder, options.brokers) if options.brokers > 1 else Broker(folder)
    with brokers.running() as broker, alertmanager(folder) as receiver:
        # The product's defaults, in place of the tests' short ones.
        settings = {"kafka_partitions": PARTITIONS, "kafka_session_timeout": 10, "grace": 10, "reorder_window": 5}
        settings["kafka_replication"] = options.brokers
        with Cluster(
            broker, folder, rules=folder / "rules.yaml", alertmanager_urls=receiver.url, **settings
        ) as cluster:
            # Scrapes time the takeovers, so they must be quick.
            cluster.settings["metrics_max_agents"] = 0
            cluster.create_span_topic()
            with Load(cluster, options.runs_per_second, offence_every=10) as load:
                for number, fault in enumerate(faults, 1):
                    while len(cluster.workers) < WORKERS:
                        cluster.add_worker()
                    while len(cluster.workers) > WORKERS + 1:
                        cluster.terminate(cluster.workers[0])
                    cluster.settle()
                    time.sleep(chance.uniform(0, 6))
                    if takeover := inflict(fault, cluster, chance):
                        takeovers.append(round(takeover, 1))
                    print(f"{number}/{len(faults)} {fault} {takeovers[-1] if takeover else ''}", file=sys.stderr)
            # The count comes from a new worker, and so from what Kafka holds.
            while cluster.workers:
                cluster.terminate(cluster.workers[0])
            cluster.add_worker(metrics_max_agents=1000)
            outcome = tally(cluster, load, receiver)
    sent = {"faults": dict(Counter(faults)), "runs_sent": load.sent.total(), "alerts_expected": len(load.offenders)}
    times = {"median": statistics.median(takeovers), "max": max(takeovers)} if takeovers else None
    print(
        json.dumps(
            {"seed": options.seed, "brokers": options.brokers} | sent | outcome | {"takeover_seconds": times}, indent=2
        )
    )
    return not any(outcome.values()) and max(takeovers, default=0) <= TAKEOVER_TARGET


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--only", nargs="+", choices=FAULTS, help="these faults, in place of random ones")
    parser.add_argument("--brokers", type=int, default=3, choices=(1, 3), help="each holds a replica of everything")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--runs-per-second", type=float, default=20)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the logs")
    options = parser.parse_args()
    if options.keep:
        options.keep.mkdir(parents=True)
        return measure(options.keep.resolve(), options)
    with tempfile.TemporaryDirectory() as folder:
        return measure(Path(folder), options)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
