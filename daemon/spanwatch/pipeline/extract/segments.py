"""Pick from a resource or a top span the attributes that may say where a run took place, or for which customer."""

from __future__ import annotations

import re
from fnmatch import translate
from functools import lru_cache

from spanwatch.pipeline.extract.dialects.registry import declared
from spanwatch.pipeline.extract.labels import METADATA_OBJECTS, METADATA_PREFIXES, with_metadata
from spanwatch.pipeline.otlp.model import Attributes
from spanwatch.privacy import digest, safe_name
from spanwatch_detectors.facts import Segment

MAX_ATTRIBUTES = 12
"""This many are taken from a resource, and as many from a span."""
MAX_VALUE_LENGTH = 64
_MAX_NAME_LENGTH = 100
_MAX_SPACES = 2
RECURRING = 3
"""A span's value is kept as text from the time that this many traces have shown it, so a unique id never is."""
_MAX_COUNTED = 20_000

_LIBRARY_OWN = re.compile("|".join(map(translate, declared(lambda dialect: dialect.own_attributes))))
_PLUMBING = re.compile(
    r"(gen_ai|llm|task|spanwatch|telemetry|otel|process|os|thread|code|error|exception|client|net|network|url)\."
    r"|service\.(name|namespace|version)$|deployment\.environment|http\.(?!route)"
)
_PERSON = (
    "user|enduser|person|visitor|member|patient|employee|contact|author|uid|sub|login|distinct|device|ssn|email|mail"
    "|phone|mobile|ip|addr|address|session|conversation|thread|first|last|full|display"
)
_SECRET = (
    "password|passwd|pwd|passphrase|secret|token|key|auth|authorization|bearer|jwt|cookie|credential|signature|dsn"
    "|csrf|otp|pin"
)
_CONTENT = "input|output|prompt|query|question|message|content|text|body|answer|reply|response|title|subject|note"
_RESULT = (
    "status|outcome|result|success|failed|error|retry|retries|reason|exit|guardrail|count|duration|latency|ms|seconds"
    "|cost|score"
)
_UNWANTED = re.compile(
    f"(access|api|client|refresh|user)?({_PERSON}|{_SECRET}|{_CONTENT}|{_RESULT})(s|id|ids|name)?", re.IGNORECASE
)
"""A name with one of these words is left out. How a run went would be found in every fault, and explain none."""
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PLACES = ("customer", "tenant", "region", "zone", "cluster", "node", "pod", "host")
"""Names with these words are read first, and win among attributes that say the same, as a pod and container do."""


class SegmentReader:
    """A reader of segments. `taken` has the attributes that are read as something else, such as the task type."""

    def __init__(self, taken: frozenset[str]) -> None:
        self._taken = taken | METADATA_OBJECTS
        self._name_of = lru_cache(4096)(self._find_name)
        self._seen: dict[int, tuple[int, str]] = {}

    def of_resource(self, attributes: Attributes) -> tuple[Segment, ...]:
        return tuple(_named(name, text) for name, text in self._candidates(attributes))

    def of_span(self, attributes: Attributes, trace_id: str) -> tuple[Segment, ...]:
        if not METADATA_OBJECTS.isdisjoint(attributes):
            attributes = with_metadata(attributes)
        found = []
        for name, text in self._candidates(attributes):
            key = digest(f"{name}={text}")
            traces, last = self._seen.pop(key, (0, ""))
            traces += trace_id != last
            self._seen[key] = traces, trace_id
            found.append(_named(name, text) if traces >= RECURRING else Segment(key, name))
        if len(self._seen) > _MAX_COUNTED:
            self._seen = dict(list(self._seen.items())[_MAX_COUNTED // 2 :])
        return tuple(found)

    def _candidates(self, attributes: Attributes) -> list[tuple[str, str]]:
        found = []
        for key, value in attributes.items():
            kind = type(value)
            is_short = kind is int or (kind is str and 0 < len(value) <= MAX_VALUE_LENGTH)
            if is_short and len(key) <= _MAX_NAME_LENGTH and (name := self._name_of(key)):
                # A number is an amount, unless its name says that it is an id.
                is_label = value.count(" ") <= _MAX_SPACES if kind is str else name.lower().endswith("id")
                if is_label:
                    found.append((name, str(value)))
        return sorted(found, key=lambda pair: _rank(pair[0]))[:MAX_ATTRIBUTES]

    def _find_name(self, key: str) -> str | None:
        name = next((key.removeprefix(prefix) for prefix in METADATA_PREFIXES if key.startswith(prefix)), key)
        if key in self._taken or _LIBRARY_OWN.match(name) or _PLUMBING.match(name):
            return None
        return None if any(map(_UNWANTED.fullmatch, _WORDS.findall(name))) else safe_name(name)


@lru_cache(4096)
def _rank(name: str) -> tuple[int, bool, str]:
    words = [word.lower() for word in _WORDS.findall(name)]
    place = next((place for place, word in enumerate(_PLACES) if word in words), len(_PLACES))
    return place, "name" not in words, name


@lru_cache(4096)
def _named(name: str, text: str) -> Segment:
    return Segment(digest(f"{name}={text}"), name, safe_name(text))
