"""A history in JSON is read at its ends, which must say what the whole of it does."""

import json

import pytest

from spanwatch.pipeline.extract.messages import split_history
from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.pipeline.otlp.model import Batch
from tests.pipeline.extract.spans import NO_RULES, chat, message


def said(role, content):
    return {"role": role, "content": content}


def result(number, content="Shipped."):
    return {"role": "tool", "tool_call_id": f"call-{number}", "content": content}


OPENING = [said("system", "Be brief."), said("user", "Where is my marmalade?")]
TURNS = [each for number in range(100) for each in (said("assistant", f"Step {number}"), result(number))]
TRANSCRIPT = [said("assistant", "Hello"), result(777)]
HISTORIES = {
    "results last": [*OPENING, *TURNS, result(100)],
    "the user last": [*OPENING, *TURNS, said("user", "And my tea?")],
    "the model first and last": [*TURNS, said("assistant", "Well")],
    "a transcript last": [*OPENING, *TURNS, result(100, TRANSCRIPT)],
    "a transcript first": [said("system", TRANSCRIPT), *TURNS],
    "only transcripts": [result(number, TRANSCRIPT) for number in range(100)],
    "a quoted transcript": [*OPENING, *TURNS, result(100, json.dumps(TRANSCRIPT))],
    "no turn of the model": [message("user", "Long. " * 1000)],
}


def read(history):
    return SpanReader(NO_RULES).read(Batch([chat(id="call", attributes={"gen_ai.input.messages": history})]))


@pytest.mark.parametrize("separators", [(", ", ": "), (",", ":")])
@pytest.mark.parametrize("name", HISTORIES)
def test_a_long_history_reads_the_same_as_json_and_as_a_list(name, separators):
    [span] = read(json.dumps(HISTORIES[name], separators=separators))
    assert [span] == read(HISTORIES[name])
    assert span.tool_results or span.request or name == "the model first and last"


def test_the_middle_of_a_long_history_is_skipped():
    assert len(split_history(json.dumps([*OPENING, *TURNS]))) == len(OPENING) + 2


def test_a_long_history_that_was_cut_short_gives_nothing():
    assert not split_history(json.dumps([*OPENING, *TURNS])[:-20])
