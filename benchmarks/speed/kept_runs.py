"""What keeping runs costs a daemon, and what a backtest of a week of them costs."""

import asyncio
import os
import random
import sys
import time
from collections import defaultdict
from contextlib import closing
from itertools import cycle, islice

import psutil
from msgspec.structs import replace

from benchmarks import traffic
from benchmarks.speed import batch
from benchmarks.speed.live import Live
from benchmarks.speed.workloads import Cost
from spanwatch.pipeline.history.blocks import SEAL_SECONDS, Unwritten
from spanwatch.rules.loader import load_rules
from spanwatch.runtime.embedded.history_file import HistoryFile
from spanwatch.runtime.replay.runtime import read_runs
from spanwatch.settings import CoreSettings
from tests.support.daemon import serving

WEEK, WEEK_RUNS, DISTINCT_RUNS = 7 * 86400, 100_000, 4000
FLEET = traffic.Fleet(agents=10, task_types=10, runs_per_second=1 / 60)
CHANGE = "{version: 1, rules: [{name: token_usage, min_change: 60%}]}"
"""It concerns every agent."""
FAULTY_RUNS = range(60_000, 60_500)
"""Among these, some agents use three times the tokens. The daemon has no such alert, so they are judged twice."""
FAULTY_AGENTS = 2


def cost_of_keeping(start, load, on_folder, off_folder):
    """The share that it adds. Both daemons get each request in turn, and so meet the machine in the same moods."""
    with start(sys.executable, on_folder) as on, start(sys.executable, off_folder, history_retention=0) as off:
        orders = cycle([(on, off), (off, on)])
        pair = Live([*on.daemons, *off.daemons], lambda body: [each.send(body) for each in next(orders)], copies=2)
        # One virtual core can be much slower than another for minutes on end.
        for daemon in pair.daemons:
            for thread in psutil.Process(daemon.process.pid).threads():
                os.sched_setaffinity(thread.id, {min(os.sched_getaffinity(0))})
        pair.feed(load.warm_up)
        before = on.cpu_seconds(), off.cpu_seconds()
        pair.feed(load.measured)
        return (on.cpu_seconds() - before[0]) / (off.cpu_seconds() - before[1]) - 1


def backtest(folder):
    """The command's cost for the whole week, and the size of the history in bytes."""
    (folder / "data").mkdir()
    (folder / "new.yaml").write_text(CHANGE)
    with closing(HistoryFile(folder / "data", CoreSettings(), lambda: 0)) as history:
        asyncio.run(history.write(list(_blocks_of_a_week(folder))))
    with serving(folder) as daemon:
        seconds, peak = batch.run(sys.executable, "backtest", "--rules", folder / "new.yaml", "--url", daemon.web_url)
    return Cost(seconds, peak), history.path.stat().st_size


def _blocks_of_a_week(folder):
    """Runs are drawn from a pool, since reading so many would take longer than the backtest."""
    batch.write_spans(folder / "spans.pb", traffic.requests(islice(traffic.runs(FLEET, 0), DISTINCT_RUNS)))
    pool = list(read_runs([folder / "spans.pb"], load_rules(), CoreSettings(), print))
    chance, unwritten, start = random.Random(1), Unwritten(), time.time() - WEEK + 10 * SEAL_SECONDS
    requests = defaultdict(list)
    for run in pool:
        requests[run.task_type].append(run.request)
    faulty = sorted({run.agent for run in pool})[:FAULTY_AGENTS]
    unwritten.set_rules(load_rules(), start)
    for number in range(WEEK_RUNS):
        run, at = chance.choice(pool), start + number * (WEEK - 10 * SEAL_SECONDS) / WEEK_RUNS
        ids = {"trace_id": chance.randbytes(16).hex(), "conversation": run.conversation and chance.getrandbits(48)}
        if number in FAULTY_RUNS and run.agent in faulty:
            run = replace(run, input_tokens=3 * run.input_tokens)
        # A request that came again and again with the same errors would be a topic that always fails.
        run = replace(run, request=chance.choice(requests[run.task_type]))
        unwritten.add(replace(run, started=at - run.seconds, ended=at, **ids), at)
        unwritten.seal(at) if number == WEEK_RUNS - 1 else unwritten.seal_if_due(at)
        yield from unwritten.blocks
        unwritten.blocks = []
