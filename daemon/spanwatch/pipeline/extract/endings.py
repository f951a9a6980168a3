"""Tell how a model call or a run ended: why the model stopped, or what kind its error is."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from spanwatch.pipeline.extract.dialects.dialect import SpanFields
from spanwatch.pipeline.extract.failures import kind_of
from spanwatch.pipeline.extract.values import as_text, first
from spanwatch_detectors.facts import ErrorKind, Finish, ModelError

_READ_LENGTH = 600
_EDGE = 400

# The first that fits decides, so that a call with several choices counts by its worst.
_FINISHES = {
    Finish.GUARDRAIL: r"guardrail",
    Finish.CONTENT_FILTER: r"filter|safety|block|prohibited|recitation|spii|toxic|sensitive|armor",
    Finish.REFUSAL: r"refus",
    Finish.LENGTH: r"length|max.?(?:output.?)?tokens?|token.?limit|context.?window",
    Finish.MALFORMED: r"malformed|unexpected.?tool",
    Finish.TOOL_CALLS: r"tool|function",
    Finish.STOP: r"stop|end.?(?:turn|of)|(?<!in)complete|eos",
}
_FINISH_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason")
# The quotes in a message's own text are escaped, so it cannot match these.
_STATED_FINISH = re.compile(rf'"(?:{"|".join(_FINISH_KEYS)})": ?"([\w.-]{{1,40}})"')
_REFUSAL_PART = re.compile(r'"refusal": ?"[^"]|"type": ?"refusal"')

_MODEL_ERRORS = {
    ModelError.PROMPT_TOO_LONG: (
        r"context[ _]?(?:length|window|limit|size)|(?:prompt|input) (?:is |was )?too (?:long|large)|request_too_large"
        r"|input token count.{0,40}exceeds|too many (?:input|total text) (?:tokens|bytes)|max(?:imum)? prompt length"
    ),
    ModelError.QUOTA: (
        r"insufficient[ _](?:quota|credit|balance|funds)|credit balance|billing.(?:hard|not.active)"
        r"|budget.{0,20}exceeded"
    ),
    ModelError.RATE_LIMIT: r"\b429\b|rate[ _-]?limit|too ?many ?requests|throttl|resource[ _]?exhausted",
    ModelError.TIMEOUT: r"timed[ _-]?out|timeout|deadline[ _]?exceeded",
}
_MODEL_ERROR_PATTERNS = [(kind, re.compile(pattern, re.I)) for kind, pattern in _MODEL_ERRORS.items()]
_BY_GENERAL_KIND = {ErrorKind.PERMISSION: ModelError.DENIED, ErrorKind.TRANSIENT: ModelError.UNAVAILABLE}

_CANCELLED = re.compile(
    r"^\W*(?:(?:the |this )?(?:context|request|operation|run|task|stream|user|rpc) (?:was )?)?cancell?ed"
    r"(?! ?\w)|\b(?:operation|task|request)?cancell?ed(?:error|exception| by (?:the )?(?:user|client)| via )"
    r"|cancellation(?:error|exception)|generatorexit"
    r"|keyboardinterrupt|abort_?error|user_?abort|(?:operation|request) was aborted|aborted by (?:the )?(?:user|client)"
    r"|client(?: has)?[ _]?(?:disconnect|closed (?:the )?(?:request|connection)|abort)|responseaborted",
    re.I,
)
_TIMED_OUT = re.compile(r"timeout|timed out|deadline", re.I)
_BLOCKED = re.compile(
    r"tripwire|guardrail.{0,30}(?:trigger|block|interven|violat)|(?:blocked|violated|stopped).{0,20}guardrail"
    r"|content[ _]?(?:filter|policy|management policy)|responsibleaipolicy|blockedprompt",
    re.I,
)


def finish_of(fields: SpanFields) -> Finish | None:
    """The span's finish reason, else the one in its output. A refusal part overrides a plain stop."""
    stated, outputs = fields.finish, fields.outputs
    if type(outputs) is str:
        if "refusal" in outputs and _REFUSAL_PART.search(outputs):
            return Finish.REFUSAL
        if not stated and (found := _STATED_FINISH.search(outputs[-_EDGE:]) or _STATED_FINISH.search(outputs)):
            stated = found[1]
    elif type(outputs) is list and outputs and type(message := outputs[-1]) is dict:
        if message.get("refusal"):
            return Finish.REFUSAL
        stated = stated or first(message, *_FINISH_KEYS)
    return _finish_named(_spelling(stated)) if stated else None


def _spelling(stated: Any) -> str:
    if type(stated) is list and len(stated) == 1:
        stated = stated[0]
    return as_text(stated)[:100]


@lru_cache(maxsize=256)
def _finish_named(text: str) -> Finish | None:
    if not text.strip('[]" ') or text.lower() in ("none", "null", "unknown"):
        return None
    return next((finish for finish, words in _FINISHES.items() if re.search(words, text, re.I)), Finish.OTHER)


def model_error_of(failure: tuple[str, ...]) -> ModelError:
    """`failure` holds the error's type and then its texts."""
    text = _opening(failure)
    known = next((kind for kind, pattern in _MODEL_ERROR_PATTERNS if pattern.search(text)), None)
    return known or _BY_GENERAL_KIND.get(kind_of(*failure), ModelError.OTHER)


def is_cancellation(failure: tuple[str, ...]) -> bool:
    """An error that merely speaks of something cancelled, such as an order, is not one."""
    if _TIMED_OUT.search(_opening(failure)):
        return False
    return any(_CANCELLED.search(text[:100]) for text in failure)


def is_block(failure: tuple[str, ...]) -> bool:
    """Whether a guardrail or a content filter raised the error."""
    return bool(_BLOCKED.search(_opening(failure)))


def _opening(failure: tuple[str, ...]) -> str:
    return "\n".join(text[:_READ_LENGTH] for text in failure)
