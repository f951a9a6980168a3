"""A line in a table is enough for a fact to be read and merged. Each test gives an existing field a new meaning."""

import pytest

from spanwatch.pipeline.extract import call_facts
from spanwatch.pipeline.otlp.model import LogRecord
from tests.pipeline.extract.spans import TRACE, agent, chat, message, run_of, tool

CUT = {"gen_ai.response.finish_reasons": "length"}
CHOICE = {"finish_reason": "length", "message": {"content": "And"}}


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([chat(1)], None),
        ([chat(1, attributes=CUT), chat(3), chat(5, attributes=CUT)], 2),
        ([chat(1, parent="outer"), chat(2, parent="outer"), chat(1, id="outer", attributes=CUT)], 1),
        ([chat(1, parent="outer", attributes=CUT), chat(1, id="outer", attributes=CUT)], 1),
        ([chat(1, attributes=CUT), chat(1.1, scope="another library")], 1),
        ([chat(1, id="call"), LogRecord(TRACE, "call", "gen_ai.choice", body=CHOICE)], 1),
    ],
    ids=["unknown", "summed", "outer span", "both spans", "twin", "log record"],
)
def test_a_model_fact_counts_once_whichever_record_of_the_call_has_it(monkeypatch, records, expected):
    for module in ("extract.reducer", "assembly.model_calls"):
        monkeypatch.setattr(f"spanwatch.pipeline.{module}.USAGE_FACTS", ("input_tokens", "output_tokens"))
    monkeypatch.setitem(call_facts.MODEL_FACTS, "cached_tokens", lambda fields: fields.finish and 1)
    (use,) = run_of(*records, agent()).models
    assert use.cached_tokens == expected


def test_a_tool_fact_is_taken_from_a_second_record_of_the_call(monkeypatch):
    monkeypatch.setitem(call_facts.TOOL_FACTS, "seconds", lambda fields: fields.result and len(fields.result))
    (call,) = run_of(tool("get", result="four", parent="outer"), tool("get", id="outer"), agent()).calls
    assert call.seconds == 4


def test_a_result_fact_is_read_from_messages_too(monkeypatch):
    monkeypatch.setitem(call_facts.RESULT_FACTS, "result_length", lambda text: len(text.split()))
    request = chat(1, [{"type": "tool_call", "id": "1", "name": "get"}])
    result = message("tool", [{"type": "tool_call_response", "id": "1", "response": "two words"}])
    (call,) = run_of(request, chat(3, "Done.", heard=[result]), agent()).calls
    assert call.result_length == 2
