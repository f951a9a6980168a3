"""Measure spanwatch against a bare protobuf loop, the Collector and another installation of itself.

Run from the repository's root: .venv/bin/python -m benchmarks.speed
"""

import argparse
import os
import platform
import statistics
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.speed import batch, floor, kept_runs, report, scale, scrape, workloads
from benchmarks.speed.live import embedded, on_kafka
from benchmarks.speed.notifications import paging
from benchmarks.speed.workloads import FLEETS, Cost, bytes_in, spans_in
from tests.support.kafka import Broker

MODES = ("replay", "embedded", "kafka", "collector", "keeping")
PARTS = (*MODES, "scale", "history", "plain", "scrape", "backtest")


@dataclass
class Bench:
    pythons: list[str]
    """This installation's, then that of the one to compare it with."""
    rounds: int
    root: str

    def new_folder(self):
        return Path(tempfile.mkdtemp(dir=self.root))

    def measure(self, name, cost_of, rounds=None):
        """Each installation's median cost. They take turns, so that they meet the machine in the same moods."""
        print(f"measuring {name}", file=sys.stderr)
        costs = [[cost_of(python, self.new_folder()) for python in self.pythons] for _ in range(rounds or self.rounds)]
        return medians(costs)


def medians(rounds):
    return [sorted(own, key=lambda cost: cost.seconds)[len(own) // 2] for own in zip(*rounds, strict=True)]


def daemon_cost(start, load, python, folder, with_pages=False):
    with paging(folder) as pager, start(python, folder, **pager.settings) as live:
        live.feed(load.warm_up)
        seconds = live.feed(load.measured)
        peak = live.peak_mb()
        # Full load is one core's worth.
        is_paged = with_pages and python == sys.executable
        return Cost(seconds, peak, pager.delays(live, load.further, 0.5 / seconds) if is_paged else None)


def modes(parts, broker, load, with_pages):
    """Each with its rounds, if it is too slow for several."""
    if "replay" in parts:
        yield report.REPLAY, partial(batch.replay, load), None
    if "embedded" in parts:
        yield report.EMBEDDED, partial(daemon_cost, embedded, load, with_pages=with_pages), 1
    if "kafka" in parts:
        yield report.ONE_WORKER, partial(daemon_cost, partial(on_kafka, broker, 1), load, with_pages=with_pages), 1
        yield report.TWO_WORKERS, partial(daemon_cost, partial(on_kafka, broker, 2), load), 1


def measure_fleet(bench, name, parts, broker):
    load, costs, floors = workloads.fleet(name), {}, []
    spans, size = spans_in(load.measured), bytes_in(load.measured)
    print(f"\n{name} fleet: {spans:,} spans of {size / spans:,.0f} bytes after a warm-up of {spans_in(load.warm_up):,}")
    floors.append(floor.cpu_seconds(load.measured) / spans)
    for mode, cost_of, rounds in modes(parts, broker, load, with_pages=name == "busy"):
        costs[mode] = bench.measure(mode, cost_of, rounds)
        floors.append(floor.cpu_seconds(load.measured) / spans)
    if "collector" in parts:
        costs[report.COLLECTOR] = [batch.collector(bench.new_folder(), load)]
    report.print_fleet({report.FLOOR: [Cost(statistics.median(floors))]} | costs)
    if "keeping" in parts:
        starts = {report.EMBEDDED: embedded} | ({report.ONE_WORKER: partial(on_kafka, broker, 1)} if broker else {})
        for mode, start in starts.items():
            report.print_keeping(mode, kept_runs.cost_of_keeping(start, load, bench.new_folder(), bench.new_folder()))


def measure_histories(bench):
    """Flattened and as JSON, in seconds for a byte. The two take turns, as they are compared with each other."""
    loads = [workloads.long_history(is_flat) for is_flat in (True, False)]

    def per_byte(load):
        costs = bench.measure("a long history", partial(daemon_cost, embedded, load), 1)
        return [Cost(cost.seconds * spans_in(load.measured) / bytes_in(load.measured), cost.peak_mb) for cost in costs]

    rounds = [list(map(per_byte, loads)) for _ in range(bench.rounds)]
    return list(map(medians, zip(*rounds, strict=True)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--fleets", nargs="+", choices=FLEETS, default=FLEETS)
    parser.add_argument("--against", metavar="PYTHON", help="the interpreter of another installation to measure too")
    parser.add_argument("--rounds", type=int, default=3, help="of replay, history and plain; the median counts")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as root:
        bench = Bench([sys.executable, *filter(None, [options.against])], options.rounds, root)
        with ExitStack() as kafka:
            broker = kafka.enter_context(Broker(bench.new_folder()).running()) if "kafka" in options.only else None
            for name in options.fleets if set(options.only).intersection(MODES) else ():
                measure_fleet(bench, name, options.only, broker)
        if "scale" in options.only:
            report.print_scale({size: bench.measure("scale", partial(scale.cost, *size), 1) for size in scale.SIZES})
        if "history" in options.only:
            report.print_history(*measure_histories(bench))
        if "plain" in options.only:
            report.print_plain(bench.measure("plain spans", partial(batch.replay, workloads.mostly_plain())))
        if "scrape" in options.only:
            report.print_scrape(bench.measure("scrapes", scrape.cost, 1))
        if "backtest" in options.only:
            report.print_backtest(kept_runs.WEEK_RUNS, *kept_runs.backtest(bench.new_folder()))
    print(f"\nload average over the last five minutes {os.getloadavg()[1]:.1f}")


if __name__ == "__main__":
    main()
