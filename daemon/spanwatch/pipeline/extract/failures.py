"""Tell whether a tool's result is an error, and what kind an error is. The wording is in each language's data."""

from __future__ import annotations

import re
from typing import Any

from spanwatch.pipeline.extract.reprs import loaded
from spanwatch.pipeline.extract.summaries.wording import pattern_for, words_for
from spanwatch.pipeline.extract.values import as_count, as_text, first, word_set
from spanwatch_detectors.facts import ErrorKind

_READ_LENGTH = 600
_SHORT_RESULT = 300
_MAX_ERROR_OBJECT = 8000

# A number is a status only where something says so: "order 503 not found" is no outage.
_STATUS = (
    r"(?:(?:^|\b(?:https?(?:/[\d.]{{1,3}})?|status(?:[ _]?code)?|code|error|returned|responded(?: with)?|response))"
    r"[\s\"':=(\[]{{0,4}}(?:{0})\b(?![.,]\d))"
)
_PERMISSION = re.compile(f"{_STATUS.format('401|403|407')}|{pattern_for('permission')}")
_TRANSIENT = re.compile(f"{_STATUS.format('408|425|429|500|502|503|504|529')}|{pattern_for('transient')}")
_ERROR_OPENING = re.compile(rf"\W{{0,4}}(?:{pattern_for('error_opening')})")
_ERROR_KEYS = words_for("error_keys")
_NO_ERROR = [word.replace("_", " ") for word in words_for("no_error")]
# A report's first line, such as "Failed: 0", "Error: none" or "Timeout: 30s".
_READING = re.compile(
    rf"[a-z ]{{1,40}}: {{0,3}}(?:0|none|null|{'|'.join(words_for('no_error', but='en'))})(?:[,;\r\n]|\.?$)"
    r"|timeout: {0,3}\d{1,6} ?m?s?(?:[,\r\n]|$)"
)
_LOG_LINE = re.compile(r"^\W{0,2}(?:error|warn(?:ing)?|info|debug|fatal|failed|passed)\b", re.M)
_FIRST_KEY = re.compile(r"""\{\s{0,8}["'](\w{1,20})["']""")
_PYTHON_ERROR = re.compile(r"\{'error': (?!None|False|''|\[\]|\{\})|\{'(?:ok|success)': False|\{'status': 'error'")
_LOG_KEYS = frozenset({"level", "timestamp", "time", "count", "line", "file"})
_STATUS_KEYS = ("status", "status_code", "statusCode", "http_status", "code")
_ENVELOPE_KEYS = word_set(
    "error errors message msg detail details code status statuscode httpstatus reason type title ok success iserror "
    "errorcode errormessage errortype exception retryable retryafter requestid traceid timestamp hint body headers "
    "data result path url instance documentationurl jsonrpc stdout stderr output exitcode returncode"
).union(words_for("error_keys", but="en"))


def kind_of(*descriptions: str) -> ErrorKind:
    """The kind of an error, from its type and texts; the first of them that shows a kind decides."""
    for description in descriptions:
        if len(description) > _READ_LENGTH:
            # A traceback names its cause last.
            description = description[: _READ_LENGTH // 2] + "\n" + description[-_READ_LENGTH // 2 :]
        lowered = description.lower()
        transient, denied = _TRANSIENT.search(lowered), _PERMISSION.search(lowered)
        if denied and not (transient and "limit" in transient[0]):
            return ErrorKind.PERMISSION
        if transient:
            return ErrorKind.TRANSIENT
    return ErrorKind.OTHER


def is_error(result: str, quoting: bool = False) -> bool:
    """Whether a result reports that the call itself failed. A `quoting` tool returns logs or reports."""
    opening = result[:_SHORT_RESULT].lstrip()
    if opening[:1] == "{":
        first_key = _FIRST_KEY.match(opening)
        is_envelope = first_key and first_key[1].lower().replace("_", "") in _ENVELOPE_KEYS
        if len(result) > _MAX_ERROR_OBJECT or not (is_envelope or (len(result) < _SHORT_RESULT and "rror" in result)):
            return False
        value = loaded(result)
        return _is_error_object(value, quoting) if type(value) is dict else bool(_PYTHON_ERROR.match(opening))
    if opening[:2] in ('["', "[{"):
        return False
    lowered = opening.lower()
    if not _ERROR_OPENING.match(lowered) or _READING.match(lowered):
        return False
    if quoting:
        is_log_line = opening.startswith(("ERROR", "FATAL", "FAILED", "[", "Traceback"))
        return not is_log_line and "\n" not in opening.rstrip() and len(result) <= _SHORT_RESULT
    return len(_LOG_LINE.findall(lowered)) < 2


def _is_error_object(value: dict[str, Any], quoting: bool) -> bool:
    if value.get("ok") is True or value.get("success") is True:
        return False
    if value.get("isError") is True or value.get("is_error") is True:
        return True
    # A record that has fields of its own, such as a failed CI job, was fetched successfully.
    own_fields = sum(bool(item) and key.lower().replace("_", "") not in _ENVELOPE_KEYS for key, item in value.items())
    if _has_error_member(value):
        return not own_fields or (own_fields <= 2 and (_denies_success(value) or next(iter(value)) == "error"))
    if own_fields or value.get("data"):
        return False
    if len(value) == 1 and type(said := first(value, "message", "detail", "result")) is str:
        return not said.lstrip().startswith("{") and is_error(said, quoting)
    return _denies_success(value) or _has_failing_status(value)


def _has_error_member(value: dict[str, Any]) -> bool:
    error = first(value, *_ERROR_KEYS)
    if type(error) is dict and not any(error.values()):
        return False
    return bool(error) and as_text(error).lower() not in _NO_ERROR


def _denies_success(value: dict[str, Any]) -> bool:
    return value.get("ok") is False or value.get("success") is False or as_text(value.get("status")).lower() == "error"


def _has_failing_status(value: dict[str, Any]) -> bool:
    """Whether a status word, a list of errors, an exit code or an HTTP status shows a failure."""
    status = as_text(value.get("status")).lower()
    if status in ("failed", "failure") and ("message" in value or "reason" in value):
        return True
    if type(errors := value.get("errors")) is list and errors and not status:
        return all(type(item) is dict and "message" in item and _LOG_KEYS.isdisjoint(item) for item in errors)
    if any(as_count(value.get(key)) for key in ("exit_code", "exitCode", "returncode")):
        return bool(value.get("stderr"))
    return any(400 <= (as_count(value.get(key)) or 0) < 600 for key in _STATUS_KEYS)
