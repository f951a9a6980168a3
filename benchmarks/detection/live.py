"""The `live` suite: agents as they are met in production. docs/benchmarks.md describes each family."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from random import Random

from benchmarks.detection import failures, study, traffic
from benchmarks.detection.failures import in_share
from benchmarks.detection.recorded import BASELINE_RUNS, CHANGED_RUNS, FAULTS, Record, flaky, load
from benchmarks.detection.streams import DAY, Run, Stream
from benchmarks.detection.traffic import as_run, at_random, by_topic_of_the_hour, hour_of

GAP_S = 120
NAMES = ["Ana", "Bo", "Chen", "Dara", "Eli", "Femi", "Gus", "Hana", "Ivo", "Jo", "Kai", "Lena"]
SEGMENTS = {
    "cloud.region": ["eu-west-1", "eu-north-1", "us-east-1", "us-west-2", "ap-south-1", "sa-east-1"],
    "k8s.pod.name": [f"agent-6d9c7-{tail}" for tail in ("x2k4p", "q8m1z", "b7t5r", "n3v9c", "h6w2d", "f1j8s")],
    "app.customer": ["acme", "globex", "initech", "hooli", "wonka", "soylent"],
}


def paced(family: str, name: str, runs: list[Run], rng: Random, **more: int | str | None) -> Stream:
    return Stream(family, name, runs, times=at_random(len(runs), GAP_S, rng), **more)


def split(records: list[Record], rng: Random) -> tuple[list[Record], int]:
    change = rng.randint(*BASELINE_RUNS)
    return records[: change + rng.randint(*CHANGED_RUNS)], change


def unchanged(pool: str, records: list[Record], rng: Random) -> Iterator[Stream]:
    yield paced("unlabelled", pool, [as_run(r, rng) for r in records], rng)
    yield paced("topics", pool, [as_run(r, rng) for r in by_topic_of_the_hour(records, rng)], rng)

    for label in (None, "group"):
        tasks = rng.sample(sorted({r["task"] for r in records if r["group"] == records[0]["group"]}), 10)
        batch = [r for r in records if r["task"] in tasks and rng.random() < 0.6][:50]
        rest = [r for r in records if not any(r is other for other in batch)]
        runs = [as_run(r, rng, label) for r in rest[:420] + batch + rest[420:]]
        yield paced("batch", f"{pool} by {label}", runs, rng)

    late = set(rng.sample(sorted({r["task"] for r in records}), 22))
    old = [r for r in records if r["task"] not in late]
    known = {call["tool"] for r in old[:350] for call in r["calls"]}
    new = [r for r in records if r["task"] in late and known >= {call["tool"] for call in r["calls"]}]
    mixed = rng.sample(old[350:] + new, len(old[350:] + new))
    yield paced("new-questions", pool, [as_run(r, rng) for r in old[:350] + mixed], rng)

    runs = [
        replace(
            as_run(record, rng, "group"),
            system_prompt=f"You are an assistant. Be {'very ' * (index // 130)}brief. The user is {rng.choice(NAMES)}.",
            resource={"service.version": f"1.{(index + rng.randrange(15)) // 130}.0"},
        )
        for index, record in enumerate(records)
    ]
    yield paced("deploys", pool, runs, rng)


def faulty(pool: str, corpus: Path, rng: Random) -> Iterator[Stream]:
    for name, (fault, diagnosis) in FAULTS.items():
        records, change = split(load(corpus, pool, rng), rng)
        runs = [as_run(r, rng) for r in by_topic_of_the_hour(records, rng)]
        runs[change:] = [fault(run, rng) for run in runs[change:]]
        yield paced("unlabelled-fault", f"{name} on {pool}", runs, rng, change_at=change, diagnosis=diagnosis)

    uses = Counter(t for r in load(corpus, pool, rng) for t in {c["tool"] for c in r["calls"] if len(c["result"]) > 40})
    tool = max(sorted(uses), key=uses.__getitem__)
    for name, fault, diagnosis, culprit in (
        ("crash", in_share(0.3, failures.crash), "failed_runs", None),
        ("cache", failures.cache_miss, "cache_misses", None),
        ("cut-off", in_share(0.2, failures.cut_off), "cut_off_output", None),
        ("filter", in_share(0.15, failures.filtered), "refusals", None),
        ("slow-model", failures.slow_model, "model_latency", None),
        ("fallback", in_share(0.5, failures.fallback), "model_fallback", "fallback-model-0607"),
        ("empty", failures.result_of(tool, failures.nothing), "empty_results", tool),
    ):
        records, change = split(load(corpus, pool, rng), rng)
        runs = [in_share(0.02, failures.fallback)(as_run(r, rng, "group"), rng) for r in records]
        runs[3] = failures.fallback(runs[3], rng)  # so that the fallback is known from the start
        runs[change:] = [fault(run, rng) for run in runs[change:]]
        yield paced("silent", f"{name} on {pool}", runs, rng, change_at=change, diagnosis=diagnosis, culprit=culprit)

    records, first = split(load(corpus, pool, rng), rng)
    runs, second = [as_run(r, rng, "group") for r in records], first + 70
    runs[first:] = map(failures.longer_prompt, runs[first:])
    runs[second:] = [failures.denied(run, rng) for run in runs[second:]]
    yield paced(
        "second-fault", pool, runs, rng, change_at=second, excused=second, diagnosis="permission_denied", own_page=True
    )

    for key, values in SEGMENTS.items():
        records, change = split(load(corpus, pool, rng), rng)
        culprit, runs = rng.choice(values), []
        for index, record in enumerate(records):
            drawn = {name: rng.choice(choices) for name, choices in SEGMENTS.items()}
            hit = index >= change and drawn[key] == culprit
            on_span = {"app.customer": drawn.pop("app.customer"), "app.request_id": rng.randbytes(6).hex()}
            run = replace(as_run(record, rng, "group"), resource=drawn, attributes=on_span)
            runs.append(flaky(0.4, flagged=True)(run, rng) if hit else run)
        yield paced(
            "segment", f"{key} on {pool}", runs, rng, change_at=change, diagnosis="retry_storm", culprit=culprit
        )


def runs_away(record: Record) -> bool:
    """Such a chat deserves its page, so it cannot stand for health."""
    return max(Counter(map(str, record["calls"])).values(), default=0) >= 10


def chats(family: str, name: str, before: list[Record], after: list[Record], rng: Random) -> Stream:
    records = before + after
    if not all("input_tokens" in turn for record in records for turn in record["turns"]):
        records = [r | {"turns": [t | {"input_tokens": 0, "output_tokens": 0} for t in r["turns"]]} for r in records]
    turns = sorted(traffic.as_chats(records, rng), key=lambda turn: turn[0])
    change = next((index for index, (_, chat, _) in enumerate(turns) if chat >= len(before)), None)
    return Stream(family, name, [run for *_, run in turns], change, times=[turns[-1][0] - at for at, *_ in turns])


def simulated(times: list[float], rng: Random) -> list[Run]:
    runs = [study.one_run(*rng.choice(study.TASKS[:6]), "healthy", 1.0, rng) for _ in times]
    return [
        replace(run, request=f"Please {run.task_type}.", model_seconds=rng.lognormvariate(0.5, 0.3)) for run in runs
    ]


def slowed(run: Run, factor: float) -> Run:
    calls = tuple(replace(call, seconds=call.seconds * factor) for call in run.calls)
    return replace(run, calls=calls, model_seconds=run.model_seconds * factor)


def long_lived(repeat: int, rng: Random) -> Iterator[Stream]:
    """Simulated agents, where no recorded pool is long enough."""
    peak, busiest = rng.uniform(9, 17), (20, 90)[repeat]

    def load_at(left: float) -> float:
        return max(0.0, math.cos((hour_of(left) - peak) * math.pi / 10)) * (abs(hour_of(left) - peak) < 5)

    def rate(left: float) -> float:
        return busiest * (0.1 + 0.9 * load_at(left) * (1 - 0.7 * traffic.is_weekend(left)))

    times = traffic.by_the_clock(12, rate, busiest, rng)
    excused = sum(left > 9 * DAY for left in times)
    runs = [slowed(run, 1 + 2 * load_at(left)) for run, left in zip(simulated(times, rng), times, strict=False)]
    yield Stream("peak-hours", f"#{repeat}", runs, times=times, excused=excused)
    onset = rng.uniform(0.7, 1.4) * DAY
    change = sum(left > onset for left in times)
    runs = runs[:change] + [slowed(run, 2.5) for run in runs[change:]]
    yield Stream("peak-fault", f"#{repeat}", runs, change, "tool_latency", times=times, excused=change)

    def is_night(left: float) -> bool:
        return abs(hour_of(left) - (peak + 12) % 24) < 0.25

    times = traffic.by_the_clock(12, lambda left: 60 if is_night(left) else 5, 60, rng)
    runs = [
        replace(run, input_tokens=run.input_tokens * 3) if is_night(left) else run
        for run, left in zip(simulated(times, rng), times, strict=False)
    ]
    yield Stream("nightly-job", f"#{repeat}", runs, times=times, excused=sum(left > 9 * DAY for left in times))

    times = traffic.by_the_clock(35, lambda left: 3, 3, rng)
    runs = [
        replace(run, input_tokens=int(run.input_tokens * 1.025 ** max(0, 28 - left / DAY)))
        for run, left in zip(simulated(times, rng), times, strict=False)
    ]
    yield Stream("creep", f"#{repeat}", runs, sum(left > 28 * DAY for left in times), "token_usage", times=times)

    runs, always = simulated([0.0] * 1500, rng), flaky(0.6, flagged=True)
    for index, run in enumerate(runs):
        customer = "acme" if rng.random() < 0.03 else f"customer-{rng.randrange(150)}"
        run = replace(run, attributes={"tenant.id": customer})
        runs[index] = always(run, rng) if (index >= 1000 and customer == "acme") or rng.random() < 0.03 else run
    times = at_random(len(runs), 10, rng)
    yield Stream("segment", f"small #{repeat}", runs, 1000, "retry_storm", culprit="acme", times=times)

    runs, tool = simulated([0.0] * 500, rng), "get_ticket"
    runs[380:] = [failures.result_of(tool, failures.other_fields)(run, rng) for run in runs[380:]]
    yield paced("silent", f"fields #{repeat}", runs, rng, change_at=380, diagnosis="result_shape", culprit=tool)


def streams(corpus: Path | None, rng: Random) -> Iterator[Stream]:
    if corpus:
        yield from recorded_streams(corpus, rng)
    for repeat in range(2):
        yield from long_lived(repeat, rng)


def recorded_streams(corpus: Path, rng: Random) -> Iterator[Stream]:
    plan = json.loads((corpus / "scenarios.json").read_text())

    def pooled(pools: list[str]) -> list[Record]:
        records = [record for pool in pools for record in load(corpus, pool, rng) if not runs_away(record)]
        return rng.sample(records, len(records))

    for pool in plan["mix"]:
        yield from unchanged(pool, load(corpus, pool, rng), rng)
    for pool in plan["fault"]:
        yield from faulty(pool, corpus, rng)
    for old, new in plan["changed"]:
        before = by_topic_of_the_hour(load(corpus, old, rng)[: rng.randint(*BASELINE_RUNS)], rng)
        after = by_topic_of_the_hour(load(corpus, new, rng)[: rng.randint(*CHANGED_RUNS)], rng)
        runs = [as_run(record, rng) for record in before + after]
        yield paced("unlabelled-change", f"{old} > {new}", runs, rng, change_at=len(before))
    for pools in plan["chats"] * 2:
        yield chats("chats", pools[0], by_topic_of_the_hour(pooled(pools), rng), [], rng)
    for old, new in plan["chats-changed"]:
        yield chats("chat-change", f"{old[0]} > {new[0]}", pooled(old), pooled(new), rng)
