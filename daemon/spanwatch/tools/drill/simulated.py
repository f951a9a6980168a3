"""A simulated support agent, for a drill that is given no files."""

from __future__ import annotations

from msgspec.structs import replace

from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.pipeline.otlp.model import Batch
from spanwatch.rules.loader import load_rules
from spanwatch.rules.model import Price
from spanwatch.rules.prices import priced
from spanwatch.runtime.replay.whole_runs import whole_runs
from spanwatch.tools.demo.agents import Agent, Task
from spanwatch.tools.demo.simulation import Simulation
from spanwatch.tools.drill.fault import with_models
from spanwatch.tools.drill.pool import Pool
from spanwatch_detectors.facts import AgentKey, Finish, RunFacts

AGENT = AgentKey("spanwatch-drill")
RUNS = 600
_PRICES = {"*": Price(input=3, output=15, cached_input=0.3)}
# Unlike the demo's agents, it reads back what it writes, so that a stale read shows.
_TASKS = tuple(
    Task(f"{verb}-{noun}", ("get_customer", f"get_{noun}", f"{verb}_{noun}", f"get_{noun}"), f"The {noun} is updated.")
    for verb, noun in (("refund", "order"), ("update", "address"), ("cancel", "subscription"), ("close", "ticket"))
)


def simulated_pool() -> Pool:
    agent, rules = Agent(AGENT.name, _TASKS, scored=False), load_rules()
    simulation = Simulation([agent])
    batches = (Batch(simulation.trace(agent, 60.0 * number)) for number in range(1, RUNS + 1))
    return Pool(AGENT, [_filled_in(run) for run in whole_runs(batches, SpanReader(rules), rules)])


def _filled_in(run: RunFacts) -> RunFacts:
    """Add what the demo's spans lack, so that every fault can show."""
    run = with_models(run, lambda use: {"cached_tokens": (use.input_tokens or 0) * 3 // 4})
    calls = tuple(replace(call, finish=Finish.STOP) for call in run.model_calls)
    return priced(_PRICES, replace(run, agent=AGENT, toolset=2, model_calls=calls))
