"""The `budget` suite: false pages against the budget, and the time to catch a flaky upstream.

It needs millions of runs, so it gives their facts straight to a judge and writes no spans.
"""

from itertools import islice
from statistics import median

from benchmarks.detection.steady_agent import START, Agent
from benchmarks.detection.streams import DAY
from spanwatch.pipeline.judging.judge import Judge
from spanwatch.rules.loader import load_rules

YEAR = 365.25 * DAY
# Runs a day, then agents and runs of each for false pages, then seconds of baseline before the fault.
TRAFFIC = {
    "daily": (20, 20, 7_300, 14 * DAY),
    "minutely": (1440, 20, 20_000, DAY),
    "busy": (50 * 86400, 3, 3_200_000, 600),
}
FLAKY_AGENTS = 11


def pages(judge, run):
    judge.add(run, run.ended)
    events = judge.tick(run.ended)
    return [event.alert for event in events if event.status == "firing" and event.alert.severity != "info"]


def new_judge():
    return Judge(load_rules(), grace=0, reorder_window=0)


def false_pages(name, seed, scale):
    per_day, agents, runs, _ = TRAFFIC[name]
    runs, count, seconds = int(runs * scale), 0, 0.0
    for number in range(agents):
        judge, agent = new_judge(), Agent(seed * 1000 + number, per_day)
        for index, run in enumerate(islice(agent.runs(), runs)):
            for alert in pages(judge, run):
                count += 1
                print(f"  {agent.key}, run {index}: {alert.headline}", flush=True)
        seconds += run.ended - START
    budget = seconds / YEAR * load_rules().false_pages_per_year
    print(f"{name}: {agents * runs:,} unchanged runs, {count} false pages, budget {budget:.3g}", flush=True)


def time_to_catch(name, seed):
    per_day, _, _, healthy = TRAFFIC[name]
    fault, delays = START + healthy, []
    for number in range(FLAKY_AGENTS):
        judge, faulty_runs = new_judge(), 0
        for run in Agent(seed * 1000 + 500 + number, per_day).runs(flaky_from=fault):
            faulty_runs += run.ended >= fault
            caught = pages(judge, run) and faulty_runs
            if caught or run.ended > fault + healthy:
                delays.append((run.ended - fault, faulty_runs, bool(caught)))
                break
    seconds, runs, caught = zip(*delays, strict=True)
    print(
        f"{name}: 25% flaky upstream caught in {sum(caught)} of {len(caught)} agents; median {median(seconds) / 60:.1f}"
        f" minutes and {median(runs)} runs; slowest {max(seconds) / 60:.1f} minutes",
        flush=True,
    )


def run(families, seed, scale):
    for name in TRAFFIC:
        if name in (families or TRAFFIC):
            false_pages(name, seed, scale)
    if "flaky" in (families or ["flaky"]):
        for name in TRAFFIC:
            time_to_catch(name, seed)
