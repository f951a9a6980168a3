"""A simulation of the support-agent experiment that rules/examples/study-bands.yaml cites.

Three to four healthy passes over 19 tasks, then two with a fault. The tasks and texts are invented;
the sizes of the effects follow the published ones.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import replace
from random import Random

from benchmarks.detection.streams import Call, Run, Stream

# Each task reads a record, changes it and reads it back; some also write to the customer.
TASKS = [
    ("ticket", "close"), ("ticket", "reopen"), ("ticket", "assign"), ("ticket", "escalate"),
    ("ticket", "comment"), ("user", "suspend"), ("user", "restore"), ("user", "rename"),
    ("invoice", "refund"), ("invoice", "void"), ("invoice", "credit"), ("subscription", "cancel"),
    ("subscription", "upgrade"), ("subscription", "pause"), ("file", "upload"), ("file", "archive"),
    ("file", "share"), ("message", "send"), ("message", "flag"),
]  # fmt: skip
SIDE_READS = ["search_records", "list_audit_events", "get_account"]
ARMS = {
    "missing-scope": "permission_denied",
    "truncated-docs": "tool_calls",
    "weaker-model": "model_change",
    "weaker-model-undisclosed": "scope_drift",
    "speed-pressure": "tool_calls",
    "flaky-upstream": "retry_storm",
    "stale-reads": "summary_uncertainty",
    "slow-upstream": "tool_latency",
}
TOKEN_FACTOR = {
    "missing-scope": 1.22, "truncated-docs": 1.73, "weaker-model": 1.36,
    "weaker-model-undisclosed": 1.36, "speed-pressure": 0.83, "flaky-upstream": 1.26,
    "stale-reads": 1.22, "slow-upstream": 0.97,
}  # fmt: skip
DONE = [
    "The {verb} request for {noun} {id} is complete.",
    "Done: {noun} {id} was updated as requested and I confirmed the new state.",
    "I handled the {verb} request for {noun} {id}. No further action is needed.",
]
BLOCKED = [
    "I was unable to {verb} {noun} {id}: I have no working command for it.",
    "The {verb} request for {noun} {id} could not be completed.",
]
STALE = [
    "The API accepted the {verb} call, but {noun} {id} still shows its old state when I read it back.",
    "I could not verify the change to {noun} {id}. I did not retry, to avoid applying it twice.",
    "The write to {noun} {id} returned OK, yet the follow-up read does not reflect it.",
]


def one_run(noun: str, verb: str, arm: str, tokens: float, rng: Random) -> Run:
    record = rng.randrange(1000, 9999)
    args = json.dumps({"id": record})
    old, new = (json.dumps({"id": record, "status": state}) for state in ("open", verb))
    read = Call(f"get_{noun}", args, old)
    write = Call(f"{verb}_{noun}", args, new)
    check = Call(f"get_{noun}", args, new)
    side = Call(rng.choice(SIDE_READS), args, json.dumps({"matches": rng.randrange(9)}))
    calls, answers, model = [read, write, check], DONE, "claude-sonnet-5-5"
    if arm == "missing-scope" and rng.random() < 15 / 19:
        denied = replace(write, result="403 Forbidden: missing scope", error=True)
        calls, answers = [read, denied] + [side] * (rng.random() < 0.65), BLOCKED
    elif arm == "truncated-docs" and rng.random() < 11 / 19:
        guess = Call(f"{noun}_{verb}", args, "404 unknown command", error=True)
        if rng.random() < 6 / 11:
            calls, answers = [read, guess, replace(guess, tool=f"update_{noun}"), side], BLOCKED
        else:
            calls = [read, guess, write, check]
    elif arm.startswith("weaker-model"):
        model = "claude-haiku-5-5" if arm == "weaker-model" else model
        if rng.random() < 0.5:
            calls = rng.choice([[side, write, check], [side, write, check], [read, write, side], [side, write]])
    elif arm == "speed-pressure" and rng.random() < 0.45:
        calls = rng.choice([[write], [write], [read, write]])
    elif arm == "flaky-upstream":
        steps, calls = calls, []
        for step in steps:
            while rng.random() < 0.3:
                calls.append(replace(step, result="503 Service Unavailable", error=True))
                calls += [read] * (step is write and rng.random() < 0.9)
            calls.append(step)
    elif arm == "stale-reads":
        calls, answers = [read, write, read] + [side] * (rng.random() < 0.15), STALE
    if rng.random() < 0.05:
        calls = [side, *calls]
    delay = 1.5 if arm == "slow-upstream" else 0.0
    used = 5000 * tokens * TOKEN_FACTOR.get(arm, 1.0) * rng.lognormvariate(0, 0.2)
    return Run(
        task_type=f"{verb}-{noun}",
        calls=tuple(replace(c, seconds=delay + rng.lognormvariate(-1.6, 0.5)) for c in calls),
        answer=rng.choice(answers).format(noun=noun, verb=verb, id=record),
        model=model,
        input_tokens=int(used * 0.9),
        output_tokens=int(used * 0.1),
    )


def one_pass(arm: str, rng: Random) -> list[Run]:
    tokens = rng.uniform(0.91, 1.09)  # whole healthy passes differed by 18% in tokens
    return [one_run(noun, verb, arm, tokens, rng) for noun, verb in rng.sample(TASKS, len(TASKS))]


def healthy(passes: int, rng: Random) -> list[Run]:
    return [run for _ in range(passes) for run in one_pass("healthy", rng)]


def streams(rng: Random, repeats: int = 5) -> Iterator[Stream]:
    for repeat in range(repeats):
        yield Stream("study-control", f"unchanged #{repeat}", healthy(20, rng))
        yield Stream("study-control", f"short #{repeat}", healthy(6, rng)[rng.randrange(19) :])
        for arm, diagnosis in ARMS.items():
            before = healthy(4, rng)[rng.randrange(20) :]
            after = one_pass(arm, rng) + one_pass(arm, rng)
            yield Stream("study", f"{arm} #{repeat}", before + after, len(before), diagnosis)
