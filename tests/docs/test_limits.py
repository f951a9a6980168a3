import re
from pathlib import Path

import pytest

from spanwatch import privacy
from spanwatch.edges.ingest import connections, handler
from spanwatch.edges.ingest.settings import IngestSettings
from spanwatch.edges.metrics.caps import MetricsSettings
from spanwatch.edges.notify.grouping import PAST_INCIDENTS
from spanwatch.edges.notify.message import MAX_AFFECTED
from spanwatch.edges.notify.settings import NotifySettings
from spanwatch.pipeline.alerts import fleet, incidents, mutes
from spanwatch.pipeline.assembly import closed, late_arrivals
from spanwatch.pipeline.assembly.assembler import Limits
from spanwatch.pipeline.extract import messages, outcomes, reprs, results, unread, values
from spanwatch.pipeline.extract import segments as read_segments
from spanwatch.pipeline.extract.answers import MAX_ANSWER_LENGTH
from spanwatch.pipeline.extract.attributes import MAX_ATTRIBUTES
from spanwatch.pipeline.extract.prompts import MAX_PROMPT_LENGTH
from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.pipeline.extract.summaries import prose
from spanwatch.pipeline.history import blocks
from spanwatch.pipeline.judging import agent, expiry, judge, usage
from spanwatch.pipeline.judging.outcomes import MAX_RUN_RECORDS, MAX_SCORES
from spanwatch.pipeline.otlp import limits
from spanwatch.rules.loader import load_rules
from spanwatch.rules.rule import MAX_WINDOW_DAYS
from spanwatch.rules.signals import MAX_SIGNALS
from spanwatch.runtime.embedded import runtime
from spanwatch.runtime.embedded.settings import EmbeddedSettings
from spanwatch.runtime.kafka import expansion
from spanwatch.runtime.replay import whole_runs
from spanwatch.settings import CoreSettings
from spanwatch.tools.rule_tests.model import MAX_RUNS
from spanwatch_detectors.builtin import result_shape
from spanwatch_detectors.builtin.policy import memory
from spanwatch_detectors.features import frequencies, request_words
from spanwatch_detectors.parameters import Parameters
from spanwatch_detectors.stats import creep, seasons, segments, topics

DOCS = Path(__file__).parents[2] / "docs"
CELLS = (line.split(" | ") for line in (DOCS / "limits.md").read_text().splitlines() if line.startswith("| "))
ROWS = {cells[0][2:]: cells[1:] for cells in CELLS if cells[0] != "| What"}
DEFAULTS = {
    name: field.default
    for kind in (CoreSettings, IngestSettings, MetricsSettings, NotifySettings, EmbeddedSettings)
    for name, field in kind.model_fields.items()
}
UNITS = {"": 1, " KiB": 2**10, " MiB": 2**20, " GiB": 2**30, " days": 86400}
IN_CODE = {
    "Request size, also after decompression": [DEFAULTS["otlp_max_request_size"]],
    "Records in a request": [limits.MAX_RECORDS],
    "Unanswered requests together": [DEFAULTS["otlp_max_in_flight_size"], handler.REQUEST_OVERHEAD],
    "Objects and lists in a JSON request": [limits.MAX_JSON_CONTAINERS],
    "A request with Langfuse scores": [handler.MAX_SCORES_BYTES],
    "Wait for a turn to be read": [handler.MAX_QUEUE_SECONDS],
    "OTLP connections": [connections.MAX_CONNECTIONS],
    "Nesting of a value": [limits.MAX_DEPTH],
    "One record in protobuf, and so an attribute's length": [limits.MAX_RECORD_BYTES],
    "A Kafka record after decompression": [expansion.MAX_RECORD_BYTES],
    "Attributes of a span": [limits.MAX_ATTRIBUTES],
    "Events of a span": [limits.MAX_EVENTS],
    "Name of an instrumentation library": [limits.MAX_SCOPE_NAME],
    "JSON in one attribute": [values.MAX_JSON_LENGTH],
    "A Python repr in one attribute": [reprs.MAX_REPR_LENGTH],
    "Services whose spans form no run": [unread.MAX_SERVICES],
    "Parts of a message; new tool results in a request": [messages.MAX_PARTS, messages.MAX_TRAILING_MESSAGES],
    "`task.score.*` attributes of a span": [outcomes.MAX_SCORES],
    "Attributes that detectors ask for": [MAX_ATTRIBUTES],
    "Fields of a tool's result": [results.MAX_RESULT_FIELDS, results.MAX_SHAPED_RESULT, results.MAX_PRINTED_RESULT],
    "Sets of result fields that are compared": [result_shape.MAX_SHAPES_PER_RUN, result_shape.MAX_SHAPES_READ],
    "System prompt": [MAX_PROMPT_LENGTH],
    "Answer": [MAX_ANSWER_LENGTH],
    "Prose read in an answer": [prose.MAX_PROSE],
    "Names and label values": [privacy.NAME_LENGTH],
    "Plain spans of a trace, such as HTTP and database spans": [Limits.spans_per_trace],
    "Other spans of a trace": [Limits.spans_per_trace],
    "All spans of a trace": [Limits.spans_with_calls],
    "Open traces": [Limits.open_traces, Limits.open_spans],
    "Closed traces remembered": [Limits.closed_traces],
    "Closed runs remembered of one trace": [closed._MAX_RUNS_PER_TRACE],
    "Outcomes of a run": [late_arrivals._MAX_OUTCOMES_PER_RUN],
    "Responses whose evaluations wait for their run": [
        late_arrivals.MAX_AWAITED_RESPONSES,
        whole_runs.MAX_LOOSE_EVALUATIONS,
    ],
    "The user's request": [request_words.END_LENGTH],
    "Attributes watched as segments": [read_segments.MAX_ATTRIBUTES, read_segments.MAX_VALUE_LENGTH],
    "Topics of a baseline": [topics.MAX_TOPICS],
    "Segments of a baseline": [segments.MAX_SEGMENTS],
    "History for seasons; for creep": [seasons.KEPT_SLOTS * seasons.SLOT_SECONDS, creep.KEPT_SECONDS],
    "Agents": [judge.MAX_AGENTS],
    "Task types of an agent": [agent.MAX_TASK_TYPES],
    "Task types of all agents": [agent.MAX_TASK_TYPES_IN_ALL],
    "Idle agent or task type": [expiry.EVICT_SECONDS],
    "Tools and steps between them, in one baseline": [frequencies.MAX_TRAITS],
    "Values of a `split_by`": [agent.MAX_SPLIT_VALUES],
    "`signals` in the rules": [MAX_SIGNALS],
    "A threshold's `over`": [MAX_WINDOW_DAYS * 86400],
    "Named scores of an agent": [MAX_SCORES],
    "Runs of an agent whose cost and claim wait for a late outcome": [MAX_RUN_RECORDS],
    "Notes of a policy on earlier runs": [memory.MAX_NOTES],
    "Runs tested for shifts": [Parameters().runs_per_second, Parameters().burst_runs],
    "Agents with metric labels": [DEFAULTS["metrics_max_agents"]],
    "Tools with metric labels": [DEFAULTS["metrics_max_tools_per_agent"], DEFAULTS["metrics_max_tools"]],
    "Models with metric labels": [DEFAULTS["metrics_max_models_per_agent"], DEFAULTS["metrics_max_models"]],
    "Tools, and models, that one agent counts apart": [usage.MAX_NAMES],
    "Task types with metric labels": [DEFAULTS["metrics_max_task_types_per_agent"], DEFAULTS["metrics_max_task_types"]],
    "Outbox": [DEFAULTS["outbox_limit"]],
    "Mutes": [mutes.MAX_MUTES, mutes.MAX_MUTE_DAYS * 86400, mutes.MAX_PATTERN, mutes.MAX_COMMENT],
    "Alerts of a fleet incident": [fleet.MAX_MEMBERS, MAX_AFFECTED],
    "Past fleet incidents": [PAST_INCIDENTS],
    "Past alerts": [incidents.MAX_HISTORY],
    "Evidence of an alert": [incidents.MAX_CONDITIONS],
    "Actions on an alert": [incidents.MAX_ACTIONS],
    "Input that waits for the disk": [runtime.MAX_WAITING_BYTES],
    "State file": [DEFAULTS["max_state_size"]],
    "Kept runs": [DEFAULTS["history_retention"], DEFAULTS["max_history_size"]],
    "Runs that wait to be kept, compressed": [blocks.MAX_UNWRITTEN_BYTES, blocks.MAX_BLOCK_BYTES],
    "Runs of a captured incident": [MAX_RUNS],
}


def test_the_page_gives_the_limits_in_the_code():
    def numbers(cell):
        return [int(n.replace(",", "")) * UNITS[unit] for n, unit in re.findall(r"(\d[\d,]*)( [KMG]iB| days|)", cell)]

    assert {what: numbers(limit) for what, (limit, *_) in ROWS.items()} == IN_CODE


@pytest.mark.parametrize(("column", "pattern"), [(0, r"`SPANWATCH_(\w+)"), (-1, r"`(\w+)[`{]")], ids=["set", "counted"])
def test_the_settings_and_counters_on_the_page_exist(column, pattern):
    events = {*SpanReader(load_rules()).counters, *late_arrivals.COUNTERS, *judge.Judge(load_rules()).counters}
    metrics = re.findall(r"^\| `(spanwatch_\w+)`", (DOCS / "metrics.md").read_text(), re.M)
    named = {name.lower() for cells in ROWS.values() for name in re.findall(pattern, cells[column])}
    assert named
    assert named <= {*DEFAULTS, *events, *metrics}
