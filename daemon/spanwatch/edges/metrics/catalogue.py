"""The names, labels and meanings of the series that come from the pipeline's state."""

from __future__ import annotations

from dataclasses import dataclass

from spanwatch.pipeline.judging import usage

AGENT = ("agent", "environment", "service_namespace")
TASK_TYPE = (*AGENT, "task_type")
TOOL = (*AGENT, "tool")
BY_MODEL = (*AGENT, "model")
RULE = (*AGENT, "rule", "detector")
SIGNAL = (*TASK_TYPE, "signal", "detector")


@dataclass(frozen=True, eq=False)
class Series:
    name: str
    labels: tuple[str, ...]
    help: str
    bounds: tuple[float, ...] = ()
    """The upper bounds of a histogram's buckets."""

    @property
    def type(self) -> str:
        return "histogram" if self.bounds else "counter" if self.name.endswith("_total") else "gauge"


CATALOGUE: list[Series] = []


def _series(name: str, labels: tuple[str, ...], help: str, bounds: tuple[float, ...] = ()) -> Series:
    CATALOGUE.append(Series(f"spanwatch_{name}", labels, help, bounds))
    return CATALOGUE[-1]


RUNS = _series("runs_total", TASK_TYPE, "Finished runs.")
INCOMPLETE_RUNS = _series("incomplete_runs_total", TASK_TYPE, "Finished runs that lacked their root or other spans.")
FAILED_RUNS = _series("failed_runs_total", TASK_TYPE, "Runs that ended in an error. A cancellation is none.")
TOOL_CALLS = _series("tool_calls_total", TASK_TYPE, "Tool calls of finished runs.")
TOOL_ERRORS = _series("tool_errors_total", (*TASK_TYPE, "kind"), "Failed tool calls, flagged or hidden.")
HIDDEN_ERRORS = _series("hidden_tool_errors_total", TASK_TYPE, "Failed tool calls whose span said OK.")
RETRIES = _series("retries_total", TASK_TYPE, "Tool calls that repeated a failed call.")
LLM_CALLS = _series("llm_calls_total", TASK_TYPE, "Model calls.")
TOKENS = _series("tokens_total", (*TASK_TYPE, "direction"), "Tokens, by input (cached included) and output.")
ADMISSIONS = _series("admissions_total", (*TASK_TYPE, "kind"), "Final answers that admitted trouble.")
OUTCOMES = _series("outcomes_total", (*TASK_TYPE, "outcome"), "Verified outcomes, by success and failure.")
RUN_DURATION = _series(
    "run_duration_seconds", AGENT, "How long runs took, without their waits for a person.", usage.RUN_BOUNDS
)

CALLS_BY_TOOL = _series("calls_by_tool_total", TOOL, "Tool calls, by tool.")
ERRORS_BY_TOOL = _series("errors_by_tool_total", (*TOOL, "kind"), "Failed tool calls, flagged or hidden, by tool.")
TOOL_DURATION = _series("tool_duration_seconds", TOOL, "How long tool calls took.", usage.TOOL_BOUNDS)

MODEL_CALLS = _series("model_calls_total", BY_MODEL, "Model calls, by the model that answered, else the one asked for.")
MODEL_ERRORS = _series("model_errors_total", (*BY_MODEL, "kind"), "Failed model calls.")
FINISHES = _series("model_finish_reasons_total", (*BY_MODEL, "reason"), "Model calls, by why the model stopped.")
MODEL_DURATION = _series("model_duration_seconds", BY_MODEL, "How long model calls took.", usage.MODEL_BOUNDS)
MODEL_TOKENS = _series(
    "model_tokens_total",
    (*BY_MODEL, "direction", "cache"),
    "Tokens, each counted once: cache is read, write or none.",
)
COST = _series("cost_total", BY_MODEL, "Money spent, in the currency of the prices. An unpriced model has no series.")
UNPRICED_TOKENS = _series("unpriced_tokens_total", BY_MODEL, "Tokens of a model with no known price.")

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
FALSE_ALARMS = _series("false_alarms_total", RULE, "Alerts that someone marked as a false alarm.")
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
    "1 for each firing alert that is not muted, with all of its labels; its alertname is in the label alert.",
)
ALERT_INFO = _series(
    "alert_info",
    (*RULE, "severity", "cause", "state", "url"),
    "1 for each firing alert, with its present cause and its page. Its state is firing, acknowledged or muted.",
)

AGENTS = _series("agents", (), "Agents that this process watches.")
TASK_TYPES = _series("task_types", (), "Task types of those agents.")
OVERFLOWED = _series("metrics_overflowed", ("label",), "Values of a label that are counted under __overflow__.")
OPEN_TRACES = _series("open_traces", (), "Traces that wait for more spans.")
PENDING_RUNS = _series("pending_runs", (), "Closed runs that wait in the reorder window.")
EVENTS = _series(
    "pipeline_events_total", ("stage", "event"), "What the reader, assembler and judge handled, skipped or dropped."
)
