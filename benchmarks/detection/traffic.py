"""What live traffic has and a shuffled benchmark lacks: requests, topics that come and go, chats and a clock."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import accumulate
from random import Random

from benchmarks.detection.recorded import Record
from benchmarks.detection.spans import LAST_RUN_AT_S
from benchmarks.detection.streams import DAY, HOUR, Call, Run

OPENINGS = ["", "", "", "Hi, ", "Hello! ", "Quick one: ", "Good morning. ", "Sorry to bother you again. ", "Urgent - "]
CLOSINGS = ["", "", "", " Thanks!", " Thank you very much.", " I need it today.", " Sent from my phone", " (ref {n})"]
PROMPT_TOKENS = 2400


def reworded(text: str, rng: Random) -> str:
    """Benchmarks repeat a request to the letter, and people do not."""
    words = [word for word in text.split() if rng.random() > 0.12]
    words = [word[:-2] + word[-1] if len(word) > 4 and rng.random() < 0.06 else word for word in words]
    text = rng.choice(OPENINGS) + " ".join(words) + rng.choice(CLOSINGS).format(n=rng.randrange(10**5))
    return text.lower() if rng.random() < 0.25 else text


def as_run(record: Record, rng: Random, label: str | None = None) -> Run:
    """Timings are drawn. Token counts that the source lacks follow from the lengths of the texts."""
    calls = tuple(Call(**call, seconds=rng.lognormvariate(-1.6, 0.5)) for call in record["calls"])
    contexts = list(accumulate((60 + len(call.result) // 3 for call in calls), initial=PROMPT_TOKENS))
    input_tokens = record.get("input_tokens") or sum(contexts)
    output_tokens = record.get("output_tokens") or 30 * len(calls) + len(record["answer"]) // 4
    return Run(
        task_type=record[label] if label else None,
        calls=calls,
        answer=record["answer"],
        request=reworded(record["request"], rng),
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cached_tokens=int(input_tokens * rng.uniform(0.7, 0.9)) if rng.random() < 0.9 else 0,
        finish_reason="length" if rng.random() < 0.003 else "stop",
        model_seconds=(0.6 + min(output_tokens, 1500) / 120) * rng.lognormvariate(0, 0.3),
    )


def by_topic_of_the_hour(records: list[Record], rng: Random) -> list[Record]:
    """Reorder so that each group's rate swings by 70% in a cycle of its own. No run changes."""
    cycles = {group: (rng.uniform(1.5, 4), rng.random()) for group in sorted({r["group"] for r in records})}

    def moment(record: Record) -> float:
        turns, phase = cycles[record["group"]]
        while True:
            at = rng.random()
            if rng.random() * 1.7 < 1 + 0.7 * math.cos(2 * math.pi * (turns * at + phase)):
                return at

    return sorted(records, key=moment)


def at_random(count: int, gap: float, rng: Random) -> list[float]:
    """Times for `Stream.times`, `gap` seconds apart on average."""
    return list(accumulate((rng.expovariate(1 / gap) for _ in range(count - 1)), initial=0.0))[::-1]


def hour_of(before_end: float) -> float:
    return (LAST_RUN_AT_S - before_end) % DAY / HOUR


def is_weekend(before_end: float) -> bool:
    return ((LAST_RUN_AT_S - before_end) // DAY + 3) % 7 >= 5


def by_the_clock(days: int, rate: Callable[[float], float], most: float, rng: Random) -> list[float]:
    """Times at `rate(before_end)` runs an hour, which is never above `most`."""
    times, left = [], float(days * DAY)
    while (left := left - rng.expovariate(most / HOUR)) > 0:
        if rng.random() * most < rate(left):
            times.append(left)
    return [*times, 0.0]


def as_chats(records: list[Record], rng: Random) -> Iterator[tuple[float, int, Run]]:
    """Each turn as a run, with its time and the index of its chat. Chats overlap."""
    opened = 0.0
    for index, record in enumerate(records):
        opened += rng.expovariate(1 / 300)
        at, done = opened, 0
        attributes = {"gen_ai.conversation.id": rng.randbytes(8).hex()}
        for turn in record["turns"]:
            calls = record["calls"][done : done + turn["calls"]]
            run = as_run(turn | {"calls": calls}, rng)
            yield at, index, replace(run, request=turn["request"], attributes=attributes)
            at += run.model_seconds + len(calls) + rng.lognormvariate(3.4, 0.7)
            done += turn["calls"]
