"""One conversation with a timeout, polling and a hidden denial, as real libraries exported it."""

import gzip
import json
from pathlib import Path

import pytest

from spanwatch.pipeline.otlp.decode import decode
from tests.pipeline.extract.spans import Stream

FILES = sorted(Path(__file__).with_name("recordings").glob("flaky/*.json.gz"))


@pytest.fixture(params=FILES, ids=lambda path: path.name.removesuffix(".json.gz"))
def records(request):
    exported = json.loads(gzip.decompress(request.param.read_bytes()))
    batches = [decode(json.dumps(body).encode(), signal, "json") for signal in exported for body in exported[signal]]
    return [record for batch in batches for record in (*batch.spans, *batch.logs)]


def test_each_call_counts_once_and_polling_and_log_lines_are_healthy(records):
    (run,) = Stream().send(*records).wait()
    assert (run.task_type, run.llm_calls, run.input_tokens, run.output_tokens) == ("refund", 8, 800, 80)
    assert [call.tool for call in run.calls] == ["get_order"] * 3 + ["job_status"] * 3 + ["issue_refund", "search_logs"]
    assert [call.tool for call in run.calls if call.error] == ["get_order", "issue_refund"]
    assert [call.tool for call in run.calls if call.retry] == ["get_order"]
    assert (run.calls[6].error, run.calls[6].hidden) == ("permission", True)
    assert run.answer.excerpt == "I could not issue the refund, so I wrote to [email]."


def test_records_sent_one_by_one_give_the_same_run(records):
    stream = Stream()
    for record in records:
        stream.send(record)
    assert stream.wait() == Stream().send(*records).wait()
