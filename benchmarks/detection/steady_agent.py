"""A seeded agent that never changes, and is as awkward as real ones: heavy tails, daily cycles, blips and chats."""

import heapq
import math
from bisect import bisect
from itertools import accumulate
from random import Random

from msgspec.structs import replace

from benchmarks.detection.streams import DAY
from spanwatch_detectors.facts import (
    Admission,
    AdmissionKind,
    AgentKey,
    Answer,
    AnswerForm,
    Effect,
    ErrorKind,
    ModelUse,
    RunFacts,
    ToolCall,
)
from spanwatch_detectors.features.answer_style import STYLE_FEATURES

START = 1_800_000_000.0
OUTAGE_SECONDS = 5.0
OUTAGES_PER_DAY = 12
CHAT_SHARE = 0.15
"""Of conversations. They have four turns on average, so about 40% of runs are turns of a chat."""
LATENCY_BY_PHASE = (0.8, 1.0, 1.2, 1.0)
RUNS_PER_POOL = 1500
MODELS = (ModelUse("default", "model-2026-01-01"),)


class Task:
    """Runs are drawn from pools made once, since making each afresh would cost more than judging it."""

    def __init__(self, name, tools, rng):
        self.name = name
        self.steps = rng.sample(sorted(tools), rng.randint(1, 6))
        self.tools = tools
        self.tokens = rng.lognormvariate(8.5, 0.7)
        self.length = rng.lognormvariate(5.5, 0.6)
        self.habits = [rng.betavariate(0.5, 1.5) for _ in STYLE_FEATURES]
        self.trouble = rng.choice([0.0, 0.005, 0.03, 0.12])
        self.peak = rng.random()
        self.rng = rng
        self.pool = sorted((self._run() for _ in range(RUNS_PER_POOL)), key=lambda run: run[0])
        self.by_phase = [
            [tuple(replace(call, seconds=call.seconds * factor) for call in run[1]) for run in self.pool]
            for factor in LATENCY_BY_PHASE
        ]

    def _run(self):
        rng = self.rng
        effort = min(rng.paretovariate(2.2), 30)
        steps = [step for step in self.steps if rng.random() > 0.08]
        steps += rng.choices(self.steps, k=int((effort - 1) * 3))
        if rng.random() < 0.03:
            steps.insert(rng.randint(0, len(steps)), rng.choice(sorted(self.tools)))
        calls = []
        for tool in steps:
            call = ToolCall(
                tool,
                tool,
                seconds=self.tools[tool] * rng.lognormvariate(0, 0.6) * (20 if rng.random() < 0.005 else 1),
                arguments=rng.getrandbits(3),
                result=rng.getrandbits(2),
                effect=Effect.WRITE if tool.endswith(("0", "5")) else Effect.READ,
            )
            if rng.random() < 0.002 + self.trouble / 4:
                kind = rng.choices(list(ErrorKind), [3, 1, 6])[0]
                calls.append(replace(call, error=kind, hidden=rng.random() < 0.2))
                call = replace(call, retry=True)
            calls.append(call)
        length = self.length * rng.lognormvariate(0, 0.5) * effort**0.5
        # A longer answer has more of every word, which correlates the habits.
        bits = sum(1 << i for i, p in enumerate(self.habits) if rng.random() > (1 - p) ** (length / self.length))
        form = AnswerForm(int(length), 1 + int(length / 150), bits.to_bytes(len(STYLE_FEATURES) // 8 + 1, "little"))
        admits = rng.random() < self.trouble * min(effort, 3)
        answer = Answer(form, admissions=(Admission(rng.choice(list(AdmissionKind))),) * admits)
        return effort, tuple(calls), answer, int(self.tokens * effort * rng.lognormvariate(0, 0.3))


class Agent:
    def __init__(self, seed, runs_per_day):
        self.rng = rng = Random(seed)
        self.key = AgentKey(f"agent-{seed}")
        self.rate = runs_per_day / DAY / (1 + 3 * CHAT_SHARE)
        tools = {f"tool_{i}": rng.lognormvariate(-1.5, 1) for i in range(rng.randint(6, 30))}
        self.tasks = [Task(f"task-{i}", tools, rng) for i in range(rng.choice([1, 3, 8, 20]))]
        # Popularity follows Zipf's law, and each task type has its own busy hour.
        self.mix_by_hour = [
            list(accumulate((1.5 + _wave(hour / 24 + task.peak)) / rank for rank, task in enumerate(self.tasks, 1)))
            for hour in range(24)
        ]

    def _turns(self):
        """Endless, in order of time. The turns of a chat share their task type and difficulty."""
        rng, at, later, conversation = self.rng, START, [], 0
        while True:
            at += rng.expovariate(self.rate * 1.7)
            if rng.random() * 1.7 > 1 + 0.7 * _wave(at / DAY):
                continue
            while later and later[0][0] < at:
                yield heapq.heappop(later)
            conversation += 1
            mix = self.mix_by_hour[int(at % DAY // 3600)]
            task, difficulty = bisect(mix, rng.random() * mix[-1]), rng.randrange(RUNS_PER_POOL)
            yield at, conversation, task, difficulty
            then, goes_on = at, CHAT_SHARE
            while rng.random() < goes_on:
                then, goes_on = then + 5 + rng.expovariate(1 / 30), 2 / 3
                alike = min(max(difficulty + rng.randint(-60, 60), 0), RUNS_PER_POOL - 1)
                heapq.heappush(later, (then, conversation, task, alike))

    def runs(self, flaky_from=math.inf, flakiness=0.25):
        rng, outage = self.rng, START
        for number, (at, conversation, index, difficulty) in enumerate(self._turns()):
            task = self.tasks[index]
            _, _, answer, tokens = task.pool[difficulty]
            calls = task.by_phase[int(at % DAY / DAY * len(LATENCY_BY_PHASE))][difficulty]
            while outage + OUTAGE_SECONDS < at:
                outage += rng.expovariate(OUTAGES_PER_DAY / DAY)
            if at >= flaky_from or START < outage <= at:
                calls = _with_failures(calls, flakiness if at >= flaky_from else 0.7, rng)
            yield RunFacts(
                agent=self.key,
                task_type=task.name,
                trace_id=str(number),
                started=at - 1 - sum([call.seconds for call in calls]),
                ended=at,
                conversation=conversation,
                calls=calls,
                models=MODELS,
                llm_calls=len(calls) + 1,
                input_tokens=tokens,
                output_tokens=answer.form.length // 4 + 20 * len(calls),
                answer=answer,
            )


def _wave(turns):
    return math.sin(2 * math.pi * turns)


def _with_failures(calls, chance, rng):
    result = []
    for call in calls:
        while rng.random() < chance:
            result.append(replace(call, error=ErrorKind.TRANSIENT, result=None))
            call = replace(call, retry=True)
        result.append(call)
    return tuple(result)
