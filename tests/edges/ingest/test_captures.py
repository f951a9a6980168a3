"""Real exports of every stack give the truth in expected.json, however they travel."""

import gzip
import json

import pytest

from spanwatch.pipeline.assembly.assembler import Assembler
from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.pipeline.judging.judge import Judge
from spanwatch.pipeline.otlp.files import read_batches
from spanwatch.rules.loader import load_rules
from spanwatch.runtime.replay.whole_runs import whole_runs
from spanwatch.tools.reports.runs_json import run_as_json
from tests.support.rules import parse_rules
from tests.support.wire import CAPTURES, EXPECTED, as_protobuf, recorded_requests

RULES = load_rules()
every_capture = pytest.mark.parametrize("capture", [name for name in EXPECTED if name != "autogen-swarm"])
with_requests = pytest.mark.parametrize(
    "capture", [path.parent.name for path in sorted(CAPTURES.glob("*/requests.json"))]
)
REFUND_LIMIT = parse_rules("""
version: 1
defaults: false
rules:
  - {name: small-refunds, detector: policy, policy: {arguments: [{tool: "*issue_refund", argument: amount, max: 10}]}}
""")


def assert_truth(capture, runs, *, beyond_otlp=False):
    expected = EXPECTED[capture]
    truth = expected["truth"]
    unseen = {"absent"} if beyond_otlp else {"absent", "outside OTLP"}

    def if_carried(fact, value, otherwise=None):
        return otherwise if expected["carries"].get(fact) in unseen else value

    wanted = {name: truth[name] for name in ("tool_calls", "tool_errors", "retries")} | {
        "trace_id": expected["trace_id"],
        "complete": True,
        "llm_calls": if_carried("model_spans", truth["llm_calls"], 0),
        "input_tokens": if_carried("tokens", truth["input_tokens"]),
        "output_tokens": if_carried("tokens", truth["output_tokens"]),
        "cached_input_tokens": if_carried("cached_tokens", truth["cached_input_tokens"]),
        "requested_models": if_carried("requested_model", [truth["requested_model"]], []),
        "resolved_models": if_carried("resolved_model", [truth["resolved_model"]], []),
        "answer": if_carried("final_text", truth["final_text"]),
        "scores": if_carried("evaluation", truth.get("evaluations"), {}),
        **if_carried("task_type", {"task_type": "refund"}, {}),
    }
    assert [{name: facts[name] for name in wanted} for facts in map(run_as_json, runs)] == [wanted]


def from_files(paths, rules=RULES):
    return whole_runs(read_batches(paths, pytest.fail), SpanReader(rules, whole_answers=True), rules)


def assembled(steps):
    assembler = Assembler(RULES)
    assembler.add(steps, 0)
    return assembler.flush()


@every_capture
def test_by_json_lines(capture):
    assert_truth(capture, from_files(sorted((CAPTURES / capture).glob("*.jsonl"))))


@pytest.mark.parametrize(
    "capture", [name for name in EXPECTED if "tool_arguments" not in EXPECTED[name]["not_carried"]]
)
def test_a_refund_limit_sees_the_amount(capture):
    judge = Judge(REFUND_LIMIT)
    for run in from_files(sorted((CAPTURES / capture).glob("*.jsonl")), REFUND_LIMIT):
        judge.add(run, run.ended)
    assert any("42.5, above the limit of 10" in event.alert.summary for event in judge.flush())


def test_a_swarm_gives_a_run_for_each_agent_and_none_for_its_runtime():
    runs = from_files(sorted((CAPTURES / "autogen-swarm").glob("*.jsonl")))
    found = [(run.task_type, run.llm_calls, len(run.calls), run.input_tokens) for run in runs]
    assert found == [("triage_agent", 1, 1, 50), ("support_agent", 4, 3, 840)]


@with_requests
def test_by_a_folder_that_holds_every_span_in_several_forms(capture):
    assert_truth(capture, from_files([CAPTURES / capture]))


@with_requests
async def test_by_http_with_the_recorded_headers(receivers, capture):
    for path, headers, body in recorded_requests(capture):
        sent = {name: value for name, value in headers.items() if name != "transfer-encoding"}
        response = await receivers.post(body, path, sent, chunked=sent != headers or None)
        assert response.status == 200
    assert_truth(capture, assembled(receivers.steps), beyond_otlp=True)


@with_requests
async def test_by_grpc(receivers, capture):
    for path, headers, body in recorded_requests(capture):
        if "/v1/" in path:
            message = gzip.decompress(body) if "content-encoding" in headers else body
            if "json" in headers["content-type"]:
                message = as_protobuf(json.loads(message))
            assert await receivers.call(message, path.rpartition("/")[2]) == b""
    assert_truth(capture, assembled(receivers.steps))
