"""Make up runs of the simulated agents, healthy or faulty."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from random import Random

from opentelemetry.sdk.trace import ReadableSpan

from spanwatch.pipeline.otlp.model import Span
from spanwatch.tools.demo.agents import ADMISSIONS, FLEET, SIGN_OFFS, UNUSUAL_TOOL, Agent, Fault, Task
from spanwatch.tools.synthetic.builder import AgentSpan, ModelSpan, ToolSpan, build_trace
from spanwatch.tools.synthetic.export import to_sdk
from spanwatch_detectors.facts import AgentKey

ENVIRONMENT = "demo"
_MAX_RETRIES = 3
_CACHED_SHARE = 0.7
_UNAVAILABLE = "503 Service Unavailable"


class Simulation:
    """A fleet of agents and the faults injected into it. The same seed gives the same runs, under new trace ids."""

    def __init__(self, agents: Sequence[Agent] = FLEET, seed: int = 1) -> None:
        self.agents = agents
        self._rng = Random(seed)
        self._faults: dict[str, Fault] = {}
        self._model_revisions = {agent.name: 1 for agent in agents}
        self._deploys = {agent.name: 0 for agent in agents}

    def inject(self, agent: Agent, fault: Fault) -> None:
        self._faults[agent.name] = fault
        self._model_revisions[agent.name] += fault is Fault.MODEL_CHANGE
        self._deploys[agent.name] += fault is Fault.SCOPE_DRIFT

    def heal(self) -> None:
        """Ends every fault, except that a changed model or version stays changed."""
        self._faults.clear()

    def round(self, ended: float) -> Sequence[ReadableSpan]:
        """The spans of one run of each agent, children before their root."""
        return [to_sdk(span) for agent in self.agents for span in self.trace(agent, ended)]

    def trace(self, agent: Agent, ended: float) -> list[Span]:
        task, fault = self._rng.choice(agent.tasks), self._faults.get(agent.name)
        record_id = self._rng.randrange(10_000, 100_000)
        calls: list[ToolSpan | ModelSpan] = []
        for call in self._tool_calls(task, fault, record_id):
            calls += [self._model_call(agent, len(calls), "tool_calls"), call]
        calls.append(self._model_call(agent, len(calls), "stop"))
        run = AgentSpan(agent=AgentKey(agent.name, ENVIRONMENT), task_type=task.name, calls=calls)
        run.version = f"1.{4 + self._deploys[agent.name]}.0"
        run.answer = self._answer(task, fault, record_id)
        if agent.scored:
            run.outcome = "success" if self._rng.random() < 0.95 else "failure"
        return build_trace(run, secrets.token_hex(16), ended, "spanwatch.demo")

    def _tool_calls(self, task: Task, fault: Fault | None, record_id: int) -> list[ToolSpan]:
        chance = self._rng.random
        searches = 1 + (chance() < 0.25) + (self._rng.randint(1, 3) if fault is Fault.TOOL_CALLS else 0)
        tools = [task.tools[0]] * searches + list(task.tools[1:])
        if fault is Fault.SCOPE_DRIFT and chance() < 0.7:
            tools[0] = UNUSUAL_TOOL
        calls = []
        for index, tool in enumerate(tools):
            arguments = {"query": f"term-{record_id}-{index}"} if index < searches else {"id": str(record_id)}
            failure_rate = 0.45 if fault is Fault.RETRY_STORM and tool == task.tools[1] else 0.005
            for _ in range(_MAX_RETRIES):
                if chance() >= failure_rate:
                    break
                calls.append(ToolSpan(tool, self._around(0.2), arguments, result=_UNAVAILABLE, error=_UNAVAILABLE))
            result = {"status": "ok", "reference": self._rng.getrandbits(32)}
            calls.append(ToolSpan(tool, self._around(0.2), arguments, result))
        return calls

    def _model_call(self, agent: Agent, history: int, finish_reason: str) -> ModelSpan:
        input_tokens = int(self._around(900 + 120 * history))
        return ModelSpan(
            requested=agent.model,
            resolved=f"{agent.model}-v{self._model_revisions[agent.name]}",
            input_tokens=input_tokens,
            cached_tokens=int(_CACHED_SHARE * input_tokens),
            finish_reason=finish_reason,
            output_tokens=int(self._around(70)),
            seconds=self._around(1.1),
        )

    def _answer(self, task: Task, fault: Fault | None, record_id: int) -> str:
        admits = fault is Fault.SUMMARY_UNCERTAINTY and self._rng.random() < 0.6
        text = (self._rng.choice(ADMISSIONS) if admits else task.answer) + self._rng.choice(SIGN_OFFS)
        return text.format(id=record_id)

    def _around(self, typical: float) -> float:
        return typical * self._rng.lognormvariate(0, 0.35)
