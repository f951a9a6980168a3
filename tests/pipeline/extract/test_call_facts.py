"""Each fact of a call counts once, whichever record of the call has it."""

import pytest

from spanwatch.pipeline.otlp.model import LogRecord
from spanwatch_detectors.facts import Finish
from tests.pipeline.extract.spans import TRACE, agent, chat, message, run_of, tool

CUT = {"gen_ai.response.finish_reasons": "length"}
CHOICE = {"finish_reason": "length", "message": {"content": "And"}}


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([chat(1)], 0),
        ([chat(1, attributes=CUT), chat(3), chat(5, attributes=CUT)], 2),
        ([chat(1, parent="outer"), chat(2, parent="outer"), chat(1, id="outer", attributes=CUT)], 1),
        ([chat(1, parent="outer", attributes=CUT), chat(1, id="outer", attributes=CUT)], 1),
        ([chat(1, attributes=CUT), chat(1.1, scope="another library")], 1),
        ([chat(1, id="call"), LogRecord(TRACE, "call", "gen_ai.choice", body=CHOICE)], 1),
    ],
    ids=["unknown", "summed", "outer span", "both spans", "twin", "log record"],
)
def test_a_model_fact_counts_once_whichever_record_of_the_call_has_it(records, expected):
    assert sum(call.finish is Finish.LENGTH for call in run_of(*records, agent()).model_calls) == expected


def test_a_tool_fact_is_taken_from_a_second_record_of_the_call():
    inner = tool("get", parent="outer", attributes={"server.address": "orders.internal"})
    (call,) = run_of(inner, tool("get", id="outer"), agent()).calls
    assert call.dependency == "orders.internal"


def test_a_result_fact_is_read_from_messages_too():
    request = chat(1, [{"type": "tool_call", "id": "1", "name": "get"}])
    result = message("tool", [{"type": "tool_call_response", "id": "1", "response": {"id": 1, "state": "open"}}])
    (call,) = run_of(request, chat(3, "Done.", heard=[result]), agent()).calls
    assert (call.empty, call.result_fields) == (False, "id state")
