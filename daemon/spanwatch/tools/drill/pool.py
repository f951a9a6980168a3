"""The healthy runs that a drill draws from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from random import Random

from msgspec.structs import replace

from spanwatch.errors import UserError
from spanwatch.tools.drill.fault import with_calls, with_model_time, with_tokens
from spanwatch_detectors.facts import AgentKey, RunFacts, Value

MAX_RUNS = 5000
"""Later runs of an agent are left out."""
MAX_TURNS = 20
"""A longer conversation is played in parts."""
JITTER = 0.1
"""Repeated runs vary by about this much in time and tokens, since exact copies would make any change obvious."""


@dataclass
class Pool:
    """The healthy runs of one agent."""

    agent: AgentKey
    runs: list[RunFacts] = field(default_factory=list)

    @property
    def has_no_tools(self) -> bool:
        return all(run.calls_known and not run.calls for run in self.runs)

    def draw(self, rng: Random) -> Iterator[RunFacts]:
        """Yields runs endlessly, in shuffled passes. Turns stay together, as a policy may look back over them."""
        by_conversation: dict[int | str, list[RunFacts]] = {}
        for run in sorted(self.runs, key=lambda run: (run.ended, run.trace_id)):
            by_conversation.setdefault(run.trace_id if run.conversation is None else run.conversation, []).append(run)
        parts = [
            turns[i : i + MAX_TURNS] for turns in by_conversation.values() for i in range(0, len(turns), MAX_TURNS)
        ]
        repeated = False
        while True:
            for turns in rng.sample(parts, len(parts)):
                salt = rng.getrandbits(31)
                for run in turns:
                    run = _with_new_ids(run, salt, rng)
                    yield _with_jitter(run, rng) if repeated else run
            repeated = True


def gather(runs: Iterable[RunFacts]) -> list[Pool]:
    pools: dict[AgentKey, Pool] = {}
    for run in runs:
        if run.complete and not run.trap and run.drill is None:
            pool = pools.setdefault(run.agent, Pool(run.agent))
            if len(pool.runs) < MAX_RUNS:
                pool.runs.append(run)
    if not pools:
        raise UserError("the files hold no complete agent runs; `spanwatch runs` shows what is read from them")
    return [pool for _, pool in sorted(pools.items())]


def _with_new_ids(run: RunFacts, salt: int, rng: Random) -> RunFacts:
    """New ids and digests keep a run that is played twice from looking like a duplicate write."""

    def salted(values: dict[str, Value] | None) -> dict[str, Value] | None:
        return values and {name: replace(value, digest=value.digest ^ salt) for name, value in values.items()}

    return replace(
        run,
        trace_id=rng.randbytes(16).hex(),
        span_id=rng.randbytes(8).hex(),
        conversation=None if run.conversation is None else salt,
        values=salted(run.values),
        calls=tuple(replace(call, values=salted(call.values)) if call.values else call for call in run.calls),
    )


def _with_jitter(run: RunFacts, rng: Random) -> RunFacts:
    calls = [replace(call, seconds=call.seconds and call.seconds * rng.lognormvariate(0, JITTER)) for call in run.calls]
    run = with_tokens(with_calls(run, calls), rng.lognormvariate(0, JITTER))
    run = replace(run, model_calls=with_model_time(run, rng.lognormvariate(0, JITTER)).model_calls)
    return replace(run, started=run.ended - run.waited - run.seconds * rng.lognormvariate(0, JITTER))
