"""Real exports of every stack give the truth in expected.json, however they travel."""

import gzip
import json

import pytest

from spanwatch.pipeline.assembly.assembler import Assembler
from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.pipeline.otlp.files import read_batches
from spanwatch.rules.loader import load_rules
from spanwatch.runtime.replay.whole_runs import whole_runs
from spanwatch.tools.reports.runs_json import run_as_json
from tests.support.wire import CAPTURES, EXPECTED, as_protobuf, recorded_requests

RULES = load_rules()
every_capture = pytest.mark.parametrize("capture", EXPECTED)


def assert_truth(capture, runs, *, beyond_otlp=False):
    expected = EXPECTED[capture]
    truth = expected["truth"]
    unseen = {"absent"} if beyond_otlp else {"absent", "outside OTLP"}

    def if_carried(fact, value, otherwise=None):
        return otherwise if expected["carries"][fact] in unseen else value

    wanted = {name: truth[name] for name in ("tool_calls", "tool_errors", "retries", "llm_calls")} | {
        "trace_id": expected["trace_id"],
        "complete": True,
        "input_tokens": truth["input_tokens"],
        "output_tokens": truth["output_tokens"],
        "cached_input_tokens": if_carried("cached_tokens", truth["cached_input_tokens"]),
        "requested_models": if_carried("requested_model", [truth["requested_model"]], []),
        "resolved_models": if_carried("resolved_model", [truth["resolved_model"]], []),
        "answer": if_carried("final_text", truth["final_text"]),
        "scores": if_carried("evaluation", truth.get("evaluations"), {}),
        **if_carried("task_type", {"task_type": "refund"}, {}),
    }
    assert [{name: facts[name] for name in wanted} for facts in map(run_as_json, runs)] == [wanted]


def from_files(paths):
    return whole_runs(read_batches(paths, pytest.fail), SpanReader(RULES, whole_answers=True), RULES)


def assembled(steps):
    assembler = Assembler(RULES)
    assembler.add(steps, 0)
    return assembler.flush()


@every_capture
def test_by_json_lines(capture):
    assert_truth(capture, from_files(sorted((CAPTURES / capture).glob("*.jsonl"))))


@every_capture
def test_by_a_folder_that_holds_every_span_in_several_forms(capture):
    assert_truth(capture, from_files([CAPTURES / capture]))


@every_capture
async def test_by_http_with_the_recorded_headers(receivers, capture):
    for path, headers, body in recorded_requests(capture):
        sent = {name: value for name, value in headers.items() if name != "transfer-encoding"}
        response = await receivers.post(body, path, sent, chunked=sent != headers or None)
        assert response.status == 200
    assert_truth(capture, assembled(receivers.steps), beyond_otlp=True)


@every_capture
async def test_by_grpc(receivers, capture):
    for path, headers, body in recorded_requests(capture):
        if "/v1/" in path:
            message = gzip.decompress(body) if "content-encoding" in headers else body
            if "json" in headers["content-type"]:
                message = as_protobuf(json.loads(message))
            assert await receivers.call(message, path.rpartition("/")[2]) == b""
    assert_truth(capture, assembled(receivers.steps))
