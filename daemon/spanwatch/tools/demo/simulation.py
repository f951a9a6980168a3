"""Make up runs, healthy or faulty, and record them with the OpenTelemetry SDK in the GenAI conventions."""

from __future__ import annotations

import json
import random
from collections.abc import Sequence
from dataclasses import dataclass

from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import StatusCode, Tracer, set_span_in_context

from spanwatch.tools.demo.agents import ADMISSIONS, FLEET, MODEL_ALIAS, SIGN_OFFS, UNUSUAL_TOOL, Agent, Fault, Task

ENVIRONMENT = "demo"
_MOST_RETRIES = 3


@dataclass(frozen=True)
class _Span:
    name: str
    seconds: float
    attributes: dict[str, str | int]
    error: str | None = None


class Simulation:
    """The same seed gives the same behaviour, under new trace ids."""

    def __init__(self, agents: Sequence[Agent] = FLEET, seed: int = 1) -> None:
        self.agents = agents
        self._random = random.Random(seed)
        self._faults: dict[str, Fault] = {}
        self._model_revisions = {agent.name: 1 for agent in agents}
        self._recorded = InMemorySpanExporter()
        self._tracers = {agent.name: self._tracer(agent) for agent in agents}

    def inject(self, agent: Agent, fault: Fault) -> None:
        self._faults[agent.name] = fault
        self._model_revisions[agent.name] += fault is Fault.MODEL_CHANGE

    def heal(self) -> None:
        """A changed model stays changed."""
        self._faults.clear()

    def round(self, ended: float) -> Sequence[ReadableSpan]:
        """The spans of one run of each agent, children before their root."""
        for agent in self.agents:
            self._record(agent, ended)
        spans = self._recorded.get_finished_spans()
        self._recorded.clear()
        return spans

    def _tracer(self, agent: Agent) -> Tracer:
        resource = Resource({"service.name": agent.name, "deployment.environment.name": ENVIRONMENT})
        provider = TracerProvider(ALWAYS_ON, resource, shutdown_on_exit=False)
        provider.add_span_processor(SimpleSpanProcessor(self._recorded))
        return provider.get_tracer("spanwatch.demo")

    def _record(self, agent: Agent, ended: float) -> None:
        task, fault, tracer = self._random.choice(agent.tasks), self._faults.get(agent.name), self._tracers[agent.name]
        record_id = self._random.randrange(10_000, 100_000)
        children: list[_Span] = []
        for call in self._tool_calls(task, fault, record_id):
            children += [self._model_call(agent, len(children)), call]
        children.append(self._model_call(agent, len(children)))
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": agent.name,
            "gen_ai.agent.version": "1.4.0",
            "gen_ai.output.messages": self._answer(task, fault, record_id),
            "task.type": task.name,
        }
        if agent.scored:
            attributes["task.outcome"] = "success" if self._random.random() < 0.95 else "failure"
        at = ended - sum(child.seconds for child in children)
        root = tracer.start_span(f"invoke_agent {agent.name}", Context(), attributes=attributes, start_time=_ns(at))
        within = set_span_in_context(root)
        for child in children:
            span = tracer.start_span(child.name, within, attributes=child.attributes, start_time=_ns(at))
            if child.error:
                span.set_status(StatusCode.ERROR, child.error)
            at += child.seconds
            span.end(_ns(at))
        root.end(_ns(ended))

    def _tool_calls(self, task: Task, fault: Fault | None, record_id: int) -> list[_Span]:
        chance = self._random.random
        searches = 1 + (chance() < 0.25) + (self._random.randint(1, 3) if fault is Fault.TOOL_CALLS else 0)
        tools = [task.tools[0]] * searches + list(task.tools[1:])
        if fault is Fault.SCOPE_DRIFT and chance() < 0.7:
            tools[0] = UNUSUAL_TOOL
        calls = []
        for index, tool in enumerate(tools):
            arguments = {"query": f"term-{record_id}-{index}"} if index < searches else {"id": str(record_id)}
            failure_rate = 0.45 if fault is Fault.RETRY_STORM and tool == task.tools[1] else 0.005
            for _ in range(_MOST_RETRIES):
                if chance() >= failure_rate:
                    break
                calls.append(self._tool_call(tool, arguments, "503 Service Unavailable"))
            calls.append(self._tool_call(tool, arguments))
        return calls

    def _tool_call(self, tool: str, arguments: dict[str, str], error: str | None = None) -> _Span:
        result = error or json.dumps({"status": "ok", "reference": self._random.getrandbits(32)})
        attributes: dict[str, str | int] = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": tool,
            "gen_ai.tool.call.arguments": json.dumps(arguments),
            "gen_ai.tool.call.result": result,
        }
        return _Span(f"execute_tool {tool}", self._around(0.2), attributes, error)

    def _model_call(self, agent: Agent, history: int) -> _Span:
        attributes: dict[str, str | int] = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": MODEL_ALIAS,
            "gen_ai.response.model": f"{MODEL_ALIAS}-v{self._model_revisions[agent.name]}",
            "gen_ai.usage.input_tokens": int(self._around(900 + 120 * history)),
            "gen_ai.usage.output_tokens": int(self._around(70)),
        }
        return _Span(f"chat {MODEL_ALIAS}", self._around(1.1), attributes)

    def _answer(self, task: Task, fault: Fault | None, record_id: int) -> str:
        admits = fault is Fault.SUMMARY_UNCERTAINTY and self._random.random() < 0.6
        text = (self._random.choice(ADMISSIONS) if admits else task.answer) + self._random.choice(SIGN_OFFS)
        return json.dumps([{"role": "assistant", "parts": [{"type": "text", "content": text.format(id=record_id)}]}])

    def _around(self, typical: float) -> float:
        return typical * self._random.lognormvariate(0, 0.35)


def _ns(seconds: float) -> int:
    return int(seconds * 1e9)
