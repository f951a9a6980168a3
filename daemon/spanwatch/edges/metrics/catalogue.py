"""The names, labels and meanings of the series that come from the pipeline's state."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client import Metric
from prometheus_client.samples import Sample

AGENT = ("agent", "environment", "service_namespace")
TASK_TYPE = (*AGENT, "task_type")
RULE = (*AGENT, "rule", "detector")
SIGNAL = (*TASK_TYPE, "signal", "detector")


@dataclass(frozen=True, eq=False)
class Series:
    name: str
    labels: tuple[str, ...]
    help: str

    @property
    def type(self) -> str:
        return "counter" if self.name.endswith("_total") else "gauge"

    def label_dict(self, labels: tuple[str, ...]) -> dict[str, str]:
        own, further = dict(zip(self.labels, labels, strict=False)), labels[len(self.labels) :]
        return dict(zip(further[::2], further[1::2], strict=True)) | own if further else own


class Scrape:
    """The samples of one scrape. A series that is set twice keeps the later value, as Prometheus refuses duplicates."""

    def __init__(self) -> None:
        self._values: defaultdict[Series, dict[tuple[str, ...], float]] = defaultdict(dict)

    def set(self, series: Series, labels: tuple[str, ...], value: float) -> None:
        """The values of the series' own labels may be followed by further names and values, in turn."""
        self._values[series][labels] = value

    def families(self) -> Iterator[Metric]:
        """This touches no other state, so any thread may call it."""
        for series, values in self._values.items():
            family = Metric(series.name.removesuffix("_total"), series.help, series.type)
            family.samples = [Sample(series.name, series.label_dict(labels), value) for labels, value in values.items()]
            yield family


CATALOGUE: list[Series] = []


def _series(name: str, labels: tuple[str, ...], help: str) -> Series:
    CATALOGUE.append(Series(f"spanwatch_{name}", labels, help))
    return CATALOGUE[-1]


RUNS = _series("runs_total", TASK_TYPE, "Finished runs.")
INCOMPLETE_RUNS = _series("incomplete_runs_total", TASK_TYPE, "Finished runs that lacked their root or other spans.")
TOOL_CALLS = _series("tool_calls_total", TASK_TYPE, "Tool calls of finished runs.")
TOOL_ERRORS = _series("tool_errors_total", (*TASK_TYPE, "kind"), "Failed tool calls, flagged or hidden.")
HIDDEN_ERRORS = _series("hidden_tool_errors_total", TASK_TYPE, "Failed tool calls whose span said OK.")
RETRIES = _series("retries_total", TASK_TYPE, "Tool calls that repeated a failed call.")
LLM_CALLS = _series("llm_calls_total", TASK_TYPE, "Model calls.")
TOKENS = _series("tokens_total", (*TASK_TYPE, "direction"), "Tokens, by input (cached included) and output.")
ADMISSIONS = _series("admissions_total", (*TASK_TYPE, "kind"), "Final answers that admitted trouble.")
OUTCOMES = _series("outcomes_total", (*TASK_TYPE, "outcome"), "Verified outcomes, by success and failure.")

BASELINE_RUNS = _series("baseline_runs", TASK_TYPE, "Runs in the baseline.")
SIGNAL_BASELINE = _series("signal_baseline", SIGNAL, "The mean of a signal in the baseline.")
SIGNAL_CURRENT = _series("signal_current", SIGNAL, "The mean of a signal in recent runs.")

RULE_STATE = _series(
    "rule_state", (*RULE, "state"), "1 for a rule's present state: learning, watching, blind, firing or failed."
)
RULE_WARMUP = _series("rule_warmup_ratio", RULE, "How much of its warm-up a rule has done, from 0 to 1.")
RULE_EVIDENCE = _series("rule_evidence_nats", RULE, "A rule's evidence of a shift: the natural logarithm of its odds.")
RULE_THRESHOLD = _series("rule_threshold_nats", RULE, "The evidence, in nats, at which a rule fires.")
FINDINGS = _series("findings_total", RULE, "Odd single runs, which do not page by themselves.")
BLIND = _series(
    "detector_blind",
    (*RULE, "missing", "dialect"),
    "1 for a detector whose input is missing from the spans, with the dialects that the agent speaks.",
)

LAST_RUN = _series("last_run_timestamp_seconds", AGENT, "When the agent's latest run ended.")
MODEL = _series("model_info", (*AGENT, "requested_model", "resolved_model"), "1 for each model in recent use.")
CHANGE = _series(
    "change_timestamp_seconds",
    (*AGENT, "kind", "old", "new"),
    "When a model, requested model, prompt, tool set or version changed.",
)
DRILL_PASSED = _series("drill_last_passed_timestamp_seconds", AGENT, "When a live drill last passed.")
ALERT_FIRING = _series(
    "alert_firing",
    (*RULE, "severity", "alert"),
    "1 for each firing alert, with all of its labels; its alertname is in the label alert.",
)

AGENTS = _series("agents", (), "Agents that this process watches.")
TASK_TYPES = _series("task_types", (), "Task types of those agents.")
OVERFLOWED = _series("metrics_overflowed", ("label",), "Agents and task types that are counted under __overflow__.")
OPEN_TRACES = _series("open_traces", (), "Traces that wait for more spans.")
PENDING_RUNS = _series("pending_runs", (), "Closed runs that wait in the reorder window.")
EVENTS = _series(
    "pipeline_events_total", ("stage", "event"), "What the reader, assembler and judge handled, skipped or dropped."
)
