"""Draw the spans of a test's run from its ranges, so that the test passes through the same reading as live traffic."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from random import Random

from spanwatch.pipeline.otlp.model import Attributes, Batch
from spanwatch.tools.rule_tests.model import Run
from spanwatch.tools.synthetic.builder import AgentSpan, ModelSpan, ToolSpan, build_trace
from spanwatch_detectors.facts import AgentKey


class RunSampler:
    """A seeded source of runs.

    Users' tests rest on its sequence: keep the order of the draws, and draw for a new key only where a test sets it.
    """

    def __init__(self) -> None:
        # Only `random()` is used: Python promises that its sequence never changes.
        self._random = Random(0).random
        self._number = 0

    def pick(self, weights: list[int]) -> int:
        left = self._random() * sum(weights)
        return next(index for index, weight in enumerate(weights) if (left := left - weight) < 0)

    def sample(self, run: Run, ended: float) -> Batch:
        self._number += 1
        root = AgentSpan(
            agent=AgentKey(run.agent, run.environment or "", run.service_namespace or ""),
            task_type=run.task_type,
            calls=[*self._tool_calls(run), self._model_call(run)],
            version=run.version,
            task_id=run.task_id,
            conversation=run.conversation,
            outcome=run.outcome,
            error=run.error,
            trap=run.trap,
            scores={name: self._draw(amount) for name, amount in run.scores.items()} if run.finished else {},
            attributes=run.attributes,
        )
        spans = build_trace(root, f"{self._number:032x}", ended)
        resource = self._numbered(spans[0].resource)
        for span in spans:
            span.attributes, span.resource = self._numbered(span.attributes), resource
        return Batch(spans if run.finished else spans[:-1])

    def _tool_calls(self, run: Run) -> Iterator[ToolSpan]:
        successes: Counter[str] = Counter()
        for call in run.calls:
            if self._random() >= call.chance:
                continue
            for _ in range(self._draw_integer(call.times) or 0):
                # Only a success changes the arguments, so the call after a failure is its retry.
                fresh = f"{call.tool}-{self._number}-{successes[call.tool]}"
                successes[call.tool] += call.error is None
                arguments = {"id": fresh} if call.arguments is None else call.arguments
                result = {"value": fresh} if call.result is None and call.error is None else call.result
                yield ToolSpan(call.tool, self._draw(call.seconds), arguments, result, call.error)

    def _model_call(self, run: Run) -> ModelSpan:
        return ModelSpan(
            requested=run.model,
            resolved=run.resolved_model,
            prompt=run.prompt,
            input_tokens=self._draw_integer(run.input_tokens),
            output_tokens=self._draw_integer(run.output_tokens),
            answer=run.answer[self.pick([1] * len(run.answer))] if run.answer else None,
            seconds=self._draw(run.model_seconds),
            cached_tokens=self._draw_integer(run.cached_tokens),
            cache_write_tokens=self._draw_integer(run.cache_write_tokens),
            first_token_seconds=run.first_token_seconds and self._draw(run.first_token_seconds),
            finish_reason=run.finish_reason,
            error=run.model_error,
        )

    def _draw(self, amount: tuple[float, float]) -> float:
        low, high = amount
        return low + (high - low) * self._random()

    def _draw_integer(self, amount: tuple[float, float] | None) -> int | None:
        return None if amount is None else int(self._draw((int(amount[0]), int(amount[1]) + 1)))

    def _numbered(self, attributes: Attributes) -> Attributes:
        return {
            name: value.replace("{run}", str(self._number)) if isinstance(value, str) else value
            for name, value in attributes.items()
        }
