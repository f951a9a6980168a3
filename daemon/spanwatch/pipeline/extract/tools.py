"""Reduce a tool call's name, arguments and result to a `ToolCall`."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from msgspec import Struct

from spanwatch.pipeline.extract import api_scopes
from spanwatch.pipeline.extract.call_facts import result_facts
from spanwatch.pipeline.extract.envelopes import unwrap_arguments, unwrap_result
from spanwatch.pipeline.extract.failures import is_error, kind_of
from spanwatch.pipeline.extract.opaque import is_placeholder
from spanwatch.pipeline.extract.values import as_number, as_text, at_path, canonical_json
from spanwatch.privacy import NAME_LENGTH, digest, excerpt, fingerprint, safe_name
from spanwatch.rules.base import matches
from spanwatch.rules.model import RuleSet
from spanwatch_detectors.facts import Effect, ToolCall, Value

MAX_SUBJECTS = 8
ERROR_EXCERPT_LENGTH = 160
_MAX_KEYS_LENGTH = 4000
_QUOTING_WORDS = frozenset({"log", "logs", "grep", "tail", "journalctl", "stacktrace", "traceback", "errors"})
_SUBJECT_WORDS = frozenset({"id", "ids", "uuid", "key", "path", "filename", "sku", "url", "uri", "ref", "arn", "slug"})
_WEAK_SUBJECT_WORDS = frozenset({"name", "number", "email", "file", "ticket", "order", "user", "account", "channel"})
_NOT_SUBJECTS = re.compile(r"request|idempotency|trace|api|call|session|correlation", re.I)


class _Profile(Struct, frozen=True, gc=False):
    """What a tool's name and the rules say about all its calls."""

    tool: str
    scope: str
    effect: Effect
    shell: bool
    quoting: bool
    hidden_errors: bool


class ToolReader:
    """A reader of tool calls, by the `tools` and the policies in the rules."""

    def __init__(self, rules: RuleSet, excerpts: bool) -> None:
        self._settings = rules.tools
        self._excerpts = excerpts
        self._limited = {path for policy in rules.policies for path in policy.limited_arguments()}
        self._kept = sorted(self._limited.union(*(policy.compared_arguments() for policy in rules.policies)))
        self._profile = lru_cache(maxsize=16_384)(self._find_profile)

    def read(self, name: str, arguments: Any, result: Any, failure: tuple[str, ...] | None) -> ToolCall:
        """`failure` holds the error's type and then its texts, where the span says that the call failed."""
        if len(name) > NAME_LENGTH:
            name = safe_name(name)  # Or the cache would hold it whole.
        profile = self._profile(name, "")
        # A marker in the place of content would make all calls look alike, and all results look well.
        if arguments is None or is_placeholder(arguments):
            call = ToolCall(profile.tool, profile.scope)
        else:
            value = unwrap_arguments(arguments)
            if action := _action_of(profile, value):
                profile = self._profile(name, action[0])
            call = ToolCall(profile.tool, profile.scope)
            call.arguments = fingerprint(canonical_json(value))
            call.subjects = tuple(map(digest, action[1][:MAX_SUBJECTS])) if action else _subjects(value)
            if self._kept:
                call.values = self._values(value)
        call.effect = profile.effect
        text = ""
        if result is not None and not is_placeholder(result):
            text, flagged = unwrap_result(result)
            call.result, call.result_length, call.empty, call.result_fields = result_facts(text)
            if failure is None and (flagged or (profile.hidden_errors and is_error(text, profile.quoting))):
                failure, call.hidden = ("",), True
        if failure is not None:
            call.error = kind_of(*failure, text)
            if self._excerpts and (said := next(filter(None, (*failure[1:], text, failure[0])), None)):
                call.error_excerpt = excerpt(said, ERROR_EXCERPT_LENGTH)
        return call

    def _find_profile(self, name: str, action: str) -> _Profile:
        tool = safe_name(name or "unknown")
        action = safe_name(action)
        entries = [e for e in self._settings if matches(tool, e.match) or (action and matches(action, e.match))]
        return _Profile(
            tool,
            next((entry.scope for entry in entries if entry.scope), action or tool),
            next((entry.effect for entry in entries if entry.effect), api_scopes.effect_of(action or tool)),
            api_scopes.is_shell(tool),
            not _QUOTING_WORDS.isdisjoint(api_scopes.words_of(action or tool)),
            next((entry.hidden_errors for entry in entries if entry.hidden_errors is not None), True),
        )

    def _values(self, arguments: Any) -> dict[str, Value] | None:
        values = {}
        for path in self._kept:
            if (value := at_path(arguments, path)) is not None:
                values[path] = Value(digest(as_text(value)), _amount(value) if path in self._limited else None)
        return values or None


def _action_of(profile: _Profile, arguments: Any) -> tuple[str, list[str]] | None:
    """The shell command or HTTP route that a general tool was given, and the ids in it."""
    if profile.shell and (command := api_scopes.command_of(arguments)):
        return command
    if type(arguments) is not dict or "url" in arguments or "path" in arguments or "endpoint" in arguments:
        return api_scopes.route_of(profile.tool, arguments)
    return None


def _amount(value: Any) -> float | None:
    if type(value) is str:
        value = re.sub(r",(?=\d{3}\b)", "", value[:40].strip("$€£ "))
    return None if type(value) is bool else as_number(value)


def _subjects(arguments: Any) -> tuple[int, ...]:
    if type(arguments) is not dict:
        return (digest(as_text(arguments)),) if type(arguments) in (str, int) and arguments != "" else ()
    if len(arguments) > 64 or len("".join(arguments)) > _MAX_KEYS_LENGTH:
        return ()
    subjects: tuple[int, ...] = ()
    for key in _subject_keys(tuple(arguments)):
        if (value := arguments[key]) is not None and value != "":
            subjects += (digest(as_text(value)),)
    return subjects


@lru_cache(maxsize=4096)
def _subject_keys(keys: tuple[str, ...]) -> list[str]:
    """The arguments that say which record a call is about: its ids, or failing those its names."""
    last_words = {key: api_scopes.words_of(key[:100])[-1:] for key in sorted(keys) if not _NOT_SUBJECTS.match(key)}
    for wanted in (_SUBJECT_WORDS, _WEAK_SUBJECT_WORDS):
        if found := [key for key, word in last_words.items() if not wanted.isdisjoint(word)]:
            return found[:MAX_SUBJECTS]
    return ["0"] if "0" in keys else []
