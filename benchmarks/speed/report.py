"""Print the figures beside their targets. Costs come as this installation's, then the other's if there is one."""

from benchmarks.speed import scrape, shapes
from benchmarks.speed.live import WAIT

FLOOR, REPLAY, EMBEDDED, COLLECTOR = "floor", "replay", "embedded", "Collector, spanmetrics"
ONE_WORKER, TWO_WORKERS = "Kafka, one worker", "Kafka, two workers"
MOST_FLOORS = {REPLAY: 5, EMBEDDED: 7, ONE_WORKER: 10}
MOST_FOR_A_SECOND_WORKER = 0.2
MOST_FOR_TEN_TIMES_THE_SIZE = 0.25
MOST_MB = 1000
LEAST_FOR_FLATTENING = 0.5
MOST_FOR_KEEPING = 0.05
MOST_BACKTEST_SECONDS = 120


def _verdict(target, is_met):
    return f"target {target}: {'met' if is_met else 'MISSED'}"


def _against(costs, show):
    if len(costs) == 1:
        return ""
    own, other = costs
    return f"; the other installation: {show(other)}, so this one is {other.seconds / own.seconds:.2f} times as fast"


def _rate(cost):
    restart = f", {cost.restart_mb:.0f} MB at a restart" if cost.restart_mb else ""
    return f"{1 / cost.seconds:,.0f} spans/CPU-s, peak {cost.peak_mb:.0f} MB{restart}"


def print_fleet(compared):
    costs = {mode: both[0] for mode, both in compared.items()}
    print(f"{'':24}{'spans/CPU-s':>12}{'of the floor':>14}{'peak MB':>9}")
    for mode, cost in costs.items():
        floors = cost.seconds / costs[FLOOR].seconds
        verdict = _verdict(f"1/{MOST_FLOORS[mode]}", floors <= MOST_FLOORS[mode]) if mode in MOST_FLOORS else ""
        peak, other = f"{cost.peak_mb:.0f}" if cost.peak_mb else "", _against(compared[mode], _rate)
        print(f"{mode:24}{1 / cost.seconds:12,.0f}{f'1/{floors:.1f}':>14}{peak:>9}  {verdict}{other}")
    if TWO_WORKERS in costs:
        more = costs[TWO_WORKERS].seconds / costs[ONE_WORKER].seconds - 1
        verdict = _verdict(f"within {MOST_FOR_A_SECOND_WORKER:.0%}", more <= MOST_FOR_A_SECOND_WORKER)
        print(f"CPU per span with two workers against one: {more:+.0%}; {verdict}")
    for mode, cost in costs.items():
        if delays := cost.notifications:
            prompt = delays.judged_within_a_second
            print(
                f"{mode}, at {delays.spans_per_second:,.0f} spans/s: last span to webhook, beyond the {WAIT} s of "
                f"waiting, median {delays.median:.2f} s and p99 {delays.p99:.2f} s; judged to sent within 1 s: "
                f"{prompt:.1%}; {_verdict('99%', prompt >= 0.99)}"
            )


def print_scale(costs):
    print()
    for (task_types, open_runs), both in costs.items():
        verdict = _verdict(f"under {MOST_MB} MB", max(both[0].peak_mb, both[0].restart_mb) < MOST_MB)
        size = f"{task_types:,} task types and {open_runs:,} open runs"
        print(f"{size}: {_rate(both[0])}; {verdict}{_against(both, _rate)}")
    small, large = (both[0] for both in costs.values())
    more = large.seconds / small.seconds - 1
    verdict = _verdict(f"within {MOST_FOR_TEN_TIMES_THE_SIZE:.0%}", more <= MOST_FOR_TEN_TIMES_THE_SIZE)
    print(f"CPU per span at ten times the size: {more:+.0%}; {verdict}")


def print_history(flattened, as_json):
    def show(cost):
        return f"{1e-6 / cost.seconds:.0f} MB/CPU-s"

    print(f"\n{shapes.HISTORY_CALLS:,} calls, each model span with the whole history")
    for form, costs in (("flattened", flattened), ("as one JSON attribute", as_json)):
        print(f"{form}: {show(costs[0])}{_against(costs, show)}")
    share = as_json[0].seconds / flattened[0].seconds
    print(
        f"flattened against JSON: {share:.0%}; {_verdict(f'{LEAST_FOR_FLATTENING:.0%}', share >= LEAST_FOR_FLATTENING)}"
    )


def print_plain(costs):
    def show(cost):
        return f"{cost.seconds * 1e6:.1f} µs a span"

    print(f"\n95% plain HTTP and database spans: {show(costs[0])}{_against(costs, show)}")


def print_scrape(costs):
    def show(cost):
        return f"{cost.seconds:.2f} CPU-s"

    size = f"{scrape.AGENTS} agents with {scrape.TASK_TYPES} task types"
    print(f"\nscrape of {size}: {show(costs[0])}{_against(costs, show)}")


def print_keeping(mode, more):
    verdict = _verdict(f"under {MOST_FOR_KEEPING:.0%}", more < MOST_FOR_KEEPING)
    print(f"{mode}: CPU per span with runs kept against without: {more:+.1%}; {verdict}")


def print_backtest(runs, cost, size):
    verdict = _verdict(f"under {MOST_BACKTEST_SECONDS} CPU-s", cost.seconds < MOST_BACKTEST_SECONDS)
    figures = f"{cost.seconds:.0f} CPU-s, peak {cost.peak_mb:.0f} MB, {size / runs:,.0f} bytes of history a run"
    print(f"\nbacktest of a week of {runs:,} runs: {figures}; {verdict}")
