"""Notice an agent whose runs all get one task type, or each their own, and suggest an attribute that would serve."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import translate

from spanwatch.pipeline.extract.dialects.registry import declared
from spanwatch.pipeline.extract.labels import METADATA_PREFIXES, with_metadata
from spanwatch.pipeline.extract.reduced_span import ReducedSpan
from spanwatch.pipeline.otlp.model import Attributes
from spanwatch.privacy import safe_name
from spanwatch_detectors.facts import AgentKey

SAMPLE = 200
"""The runs after which a live daemon gives its advice."""
_LAST_SAMPLE = 5000
_MAX_AGENTS = 1000
_MAX_ATTRIBUTES = 64
_MAX_VALUES = 50
_FEWEST_RUNS_TO_SHOW_A_LEAK = 20
_MANY_TYPES = 1000
_UNSUITABLE = re.compile(
    "|".join(map(translate, declared(lambda dialect: dialect.own_attributes)))
    + r"|(server|net|network|thread)\.|task\.(outcome|score|id|trap)|(?s:.*)(status|duration|token|prompt)"
)


@dataclass
class _Sample:
    runs: int = 0
    labelled: bool = False
    advised: bool = False
    types: set[str] = field(default_factory=set)
    values: dict[str, set[int]] = field(default_factory=dict)
    present: dict[str, int] = field(default_factory=dict)


class TaskTypeAdvisor:
    """An advisor that looks at each agent's first runs, and keeps only hashes of their attributes' values."""

    def __init__(self, on_advice: Callable[[str], None] | None) -> None:
        self._on_advice = on_advice
        self._samples: dict[AgentKey, _Sample] = {}

    def note_activity(self, span: ReducedSpan) -> None:
        """A model call makes its service an agent. Its task type may be on any span."""
        sample = self._samples.get(span.agent)
        if sample is None and len(self._samples) < _MAX_AGENTS:
            sample = self._samples[span.agent] = _Sample()
        if sample and span.labels and "task_type" in span.labels:
            sample.labelled = True

    def note_top(self, span: ReducedSpan, attributes: Attributes) -> None:
        sample = self._samples.get(span.agent)
        if sample is None or sample.advised or sample.runs >= _LAST_SAMPLE:
            return
        label = span.labels.get("task_type") if span.labels else None
        if label and not sample.labelled:
            sample.labelled = True
            sample.types.clear()
        if sample.labelled and not label:
            return
        sample.runs += 1
        sample.types.add(label[1] if label else span.name)
        if sample.runs <= SAMPLE:
            _note_attributes(sample, attributes)
        if self._on_advice and sample.runs % SAMPLE == 0 and (advice := _advice(span.agent, sample)):
            sample.advised = True
            self._on_advice(advice)

    def advice(self) -> list[str]:
        return [advice for agent in sorted(self._samples) if (advice := _advice(agent, self._samples[agent]))]


def _note_attributes(sample: _Sample, attributes: Attributes) -> None:
    for key, value in with_metadata(attributes).items():
        name = next((key.removeprefix(prefix) for prefix in METADATA_PREFIXES if key.startswith(prefix)), key)[:200]
        if type(value) is not str or len(value) > 64 or _UNSUITABLE.match(name):
            continue
        if name in sample.values or len(sample.values) < _MAX_ATTRIBUTES:
            sample.present[name] = sample.present.get(name, 0) + 1
            if len(values := sample.values.setdefault(name, set())) <= _MAX_VALUES:
                values.add(hash(value))


def _advice(agent: AgentKey, sample: _Sample) -> str | None:
    runs, types = sample.runs, len(sample.types)
    if types == 1 and not sample.labelled:
        (name,) = sample.types
        problem = f"every run has the task type {name!r}, the name of its top span, so unlike tasks share one baseline."
    elif _leaks(sample):
        problem = (
            f"{runs} runs have {types} task types, such as {min(sample.types)!r}. "
            "An id seems to have leaked into the name, so no type gathers a baseline."
        )
    else:
        return None
    sampled = min(runs, SAMPLE)
    suitable = sorted(
        (name, len(values))
        for name, values in sample.values.items()
        if 2 <= len(values) <= min(_MAX_VALUES, sampled / 2) and sample.present[name] >= 0.8 * sampled
    )
    if not suitable:
        return f"{agent}: {problem} No attribute seen would serve; set task.type on the run."
    listed = ", ".join(f"{safe_name(name)} ({count} values)" for name, count in suitable[:5])
    return f"{agent}: {problem} Set task.type on the run, or name one of these in mapping.task_type: {listed}."


def _leaks(sample: _Sample) -> bool:
    """A suite may well have hundreds of labelled types, each run only a few times."""
    types = len(sample.types)
    if sample.labelled:
        return types >= _MANY_TYPES and types > sample.runs / 2
    return types >= _MANY_TYPES or (sample.runs >= _FEWEST_RUNS_TO_SHOW_A_LEAK and types > 0.8 * sample.runs)
