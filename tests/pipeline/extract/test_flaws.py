"""The answers are model-written."""

import pytest

from spanwatch.pipeline.extract.flaws import flaw_of
from spanwatch_detectors.facts import Flaw

TABLE = "| a | b |\n|" + "-" * 300 + "|\n" + "".join(f"| item {n} | in stock at the usual price |\n" for n in range(30))
CASES = {
    Flaw.TOOL_CALL_AS_TEXT: [
        'Let me look. <tool_call>\n{"name": "get_order"}\n</tool_call>',
        '<function=get_order>{"id": 1}</function>',
        '{"name": "get_order", "arguments": {"id": 1}}',
        '```json\n{\n  "name": "get_order",\n  "parameters": {"id": 1}\n}\n```',
        '[TOOL_CALLS]get_order{"id": 1}',
        "Thought: I need it.\nAction: get_order\nAction Input: 1",
    ],
    Flaw.TEMPLATE_TOKENS: ["It is open.<|im_end|>", "The user wants it.</think>It is open.", "[INST] Hi [/INST] Hello"],
    Flaw.REPETITION: [
        "Here it is. " + "I will check the order. " * 12 + "I will ch",
        "!" * 400,
        "Well. " + "the the " * 60 + "and that is all that there is to say about it.",
    ],
    Flaw.BROKEN_JSON: ['{"state": "open", "items": [1, 2', '```json\n{"state": "open",}\n```'],
    None: [
        "[1] The order is open.",
        "[Order 7](https://example.com) is open.",
        '{"name": "Ana", "age": 30}',
        "The action: input your code. Use a < b | c > d.",
        TABLE,
        "",
    ],
}


@pytest.mark.parametrize(("flaw", "text"), [(flaw, text) for flaw, texts in CASES.items() for text in texts])
def test_the_flaw_of_an_answer(flaw, text):
    assert flaw_of(text)[0] is flaw


def test_json_is_recognised_in_a_fence_too():
    texts = ('{"a": 1}', '```json\n[{"a": 1}]\n```', "[]", "[1, 2]", 'Sure: {"a": 1}', '{"a": 1')
    assert [flaw_of(text)[1] for text in texts] == [True, True, True, True, False, False]
