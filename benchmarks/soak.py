"""Feed one embedded daemon ever-new ids, and show its memory and disk minute by minute.

Run from the repository's root: .venv/bin/python -m benchmarks.soak
"""

import argparse
import random
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import traffic
from benchmarks.processes import cpu_seconds, memory_mb
from tests.support.daemon import serving

STEADY = traffic.Fleet(agents=5, task_types=10, runs_per_second=4)
UNRULY_RUNS_PER_SECOND = 25
ROOTLESS_SHARE = 0.02
SCRAPE_SECONDS = 15
# At their defaults, closed runs would pile up for an hour.
WINDOWS = {"grace": 10, "reorder_window": 5, "idle_timeout": 120, "outcome_window": 120}
HISTORY_SIZE = "8MiB"
"""The kept runs reach this in the first half of the soak, and their week would take far longer."""
READ_MINUTES = 3
MOST_GROWTH = 0.03
"""From the highest figure of the second-last fifth of the time to that of the last."""


def unruly_run(chance, at):
    """Of an agent that puts a new id wherever a name belongs."""
    task_type, tool, version = (f"{kind}-{chance.randbytes(6).hex()}" for kind in ("task", "get", "build"))
    labels = {"gen_ai.agent.version": version, "task.id": task_type, "task.outcome": "success"}
    return traffic.run(chance, "unruly", task_type, ["get_order", tool, "send_receipt"], at, **labels)


def second_of_spans(steady, chance):
    runs = [next(steady) for _ in range(int(STEADY.agents * STEADY.runs_per_second))]
    runs += [unruly_run(chance, time.time() - 10) for _ in range(UNRULY_RUNS_PER_SECOND)]
    return [span for run in runs for span in (run[:-1] if chance.random() < ROOTLESS_SHARE else run)]


def soak(daemon, minutes):
    """Yields each minute's highest memory and disk, in MB."""
    chance, steady, began = random.Random(2), traffic.runs(STEADY, time.time() - 10), time.monotonic()
    for minute in range(minutes):
        memory = disk = 0
        for second in range(60):
            time.sleep(max(0, began + 60 * minute + second - time.monotonic()))
            status, _, body = daemon.send(traffic.request(second_of_spans(steady, chance)).body)
            assert status == 200, body
            if second % SCRAPE_SECONDS == 0:
                daemon.get("/metrics")
                disk = max(disk, sum(file.stat().st_size for file in daemon.data_dir.iterdir()) / 1e6)
            if second == 30 and minute % READ_MINUTES == 1:
                daemon.get(f"/agent?agent={daemon.json('/api/v1/agents')['agents'][0]['agent']}&period=day")
            memory = max(memory, memory_mb(daemon.process))
        yield memory, disk


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=30)
    minutes = parser.parse_args().minutes
    samples = []
    print("minute  memory MB  disk MB  CPU-s")
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder), max_history_size=HISTORY_SIZE, **WINDOWS) as daemon,
    ):
        for memory, disk in soak(daemon, minutes):
            samples.append((memory, disk))
            print(f"{len(samples):6} {memory:10.1f} {disk:8.1f} {cpu_seconds(daemon.process):6.0f}", flush=True)
        print(f"{daemon.metric('spanwatch_runs_total'):,.0f} runs")
    fifth = max(1, minutes // 5)
    growth = [
        max(column[-fifth:]) / max(column[-2 * fifth : -fifth] or column) - 1 for column in zip(*samples, strict=True)
    ]
    print(f"In the last {fifth} minutes memory grew by {growth[0]:.1%} and disk by {growth[1]:.1%}.")
    return max(growth) <= MOST_GROWTH


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
