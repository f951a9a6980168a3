"""Tell whether an answer is malformed: markup that was meant for the runtime, a loop, or JSON that does not parse."""

from __future__ import annotations

import re

import re2

from spanwatch.pipeline.extract.values import parsed
from spanwatch_detectors.facts import Flaw

_EDGE = 4000
_PROBE, _MIN_LOOP, _MIN_REPEATS = 24, 200, 5

_MARKUP = {
    Flaw.TOOL_CALL_AS_TEXT: (
        r"</?(?:\w+:)?(?:tool_?calls?|tool_use|tool_code|function_?calls?)>|<function[= ]|<(?:\w+:)?invoke name="
        r"|\[TOOL_(?:CALLS|REQUEST)\]|<[|\x{ff5c}](?:python_tag|tool.calls?.(?:section.)?begin)|```tool_(?:code|call)"
        r"|\bto=functions\.|(?m:^Action: ?\w+\s+Action Input:)|^functions\.\w+\(|^(?:print\()?default_api\.\w+\("
        r'|(?m:^)\[?\{\s*(?:"type": ?"function",\s*)?"(?:name|tool|tool_name|function)": ?"[\w.-]+",'
        r'\s*"(?:arguments|parameters|args|tool_input)":|^\{\s*"(?:tool_calls|function_call|tool_uses)":'
    ),
    Flaw.TEMPLATE_TOKENS: (
        r"<[|\x{ff5c}][\w\x{2581}]{2,40}[|\x{ff5c}]>|\[/?INST\]|<</?SYS>>|<(?:start|end)_of_turn>|</?think>"
        r"|</s>$|<(?:eos|bos|pad|unk)>"
    ),
}
_FLAWS = list(_MARKUP)
_SEARCH = re2.Set.SearchSet()
for _pattern in _MARKUP.values():
    _SEARCH.Add(_pattern)
_SEARCH.Compile()

_JSON_OPENING = re.compile(r'(?:```(?:json)?\s*)?(\{\s*["}]|\[\s*[\[\]{"]|\[[-\d., ]+\]$)')


def flaw_of(text: str) -> tuple[Flaw | None, bool]:
    """What is wrong with a stripped answer, and whether it is JSON."""
    is_json = is_broken = False
    if opening := _JSON_OPENING.match(text):
        is_json = type(parsed(text[opening.start(1) :].removesuffix("```"))) in (dict, list)
        is_broken = not is_json
    sample = text if len(text) <= 2 * _EDGE else f"{text[:_EDGE]} {text[-_EDGE:]}"
    if found := _SEARCH.Match(sample.encode(errors="replace")):
        return _FLAWS[min(found)], is_json
    if len(text) >= _MIN_LOOP and not is_json and any(_loops_to(text, len(text) * part // 4) for part in (4, 3, 2)):
        return Flaw.REPETITION, False
    return Flaw.BROKEN_JSON if is_broken else None, is_json


def _loops_to(text: str, end: int) -> bool:
    """Whether the text before this place is one piece, said again and again."""
    start = end - _PROBE
    earlier = text.rfind(text[start:end], max(start - _EDGE, 0), end - 1)
    if earlier < 0:
        return False
    period = start - earlier
    length = max(_MIN_LOOP, _MIN_REPEATS * period)
    loop = text[max(end - length, 0) : end]
    # A table's rule or padding is no loop.
    return len(loop) == length and loop[period:] == loop[:-period] and bool(loop.strip(" \n|-=:+_─"))
