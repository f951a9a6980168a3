import pytest

from spanwatch.pipeline.extract.answers import AnswerReader
from spanwatch.rules.phrases import Phrases


def read(text):
    return AnswerReader(Phrases(), excerpts=True, whole=True).read_all([text])[0]


@pytest.mark.parametrize(
    "text",
    [
        "[REDACTED]",
        "<redacted>",
        '"__REDACTED__"',
        "REDACTED",
        "****",
        "[Scrubbed due to 'password']",
        "<fully masked due to failed mask function>",
        "[content omitted]",
        "<app.agent.Reply object at 0x7f3a5c2d>",
        "<async_generator object Agent.stream at 0x7f3a5c2d>",
        "[object Object]",
        "com.acme.Reply@5e91993f",
    ],
)
def test_a_marker_is_no_answer(text):
    assert read(text).hidden


@pytest.mark.parametrize(
    "text",
    [
        "AgentRunResult(output='I could not verify the refund.')",
        "[TextBlock(text='Done.', type='text')]",
        "AssistantMessage [messageType=ASSISTANT, textContent=Done.]",
        "{'output': 'The refund was issued.', 'steps': 3}",
        "content='Done.' additional_kwargs={} id='run-1'",
        '{"status": "ok", "refund": 77}',
        '{"messages": [{"role": "assistant", "content": "The refund was issued."}]}',
        '{"messages": [{"role": "assistant", "content": "The refund was iss',
    ],
)
def test_an_object_is_no_prose(text):
    assert read(text).serialised


@pytest.mark.parametrize(
    "text",
    [
        "The card [REDACTED] was refunded.",
        "[Ticket 12] The duplicate was removed.",
        "Removed",
        "Call Refund(amount=3) to see it.",
        "[1] says that it is so.",
        "x=3 and y=4",
        '{"reply": "I could not verify the refund.", "ok": false}',
        "42",
    ],
)
def test_prose_stays_prose(text):
    answer = read(text)
    assert answer.readable and not answer.serialised and not answer.hidden
