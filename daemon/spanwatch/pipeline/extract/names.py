"""Mend the names that libraries give to spans, models and hosts, so that one thing always has one name."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from spanwatch.pipeline.extract.values import as_name, as_text
from spanwatch.privacy import NAME_LENGTH, safe_name

_READ_LENGTH = 1000
_SHORTEST_MODEL_ID = 4
_ID = re.compile(
    r"""(?<![A-Za-z0-9])(?:
        [0-9a-fA-F]{8}(?:[-_][0-9a-fA-F]{4}){3}[-_][0-9a-fA-F]{12}
        | \d{4}-\d\d-\d\d(?:[T\ ]\d\d:\d\d[\d:.]{0,10}Z?)?
        | (?=[a-f]{0,40}\d)[0-9a-f]{8,}
        | (?=(?:[A-Za-z]{0,20}\d{1,20}[A-Za-z]){3})[A-Za-z0-9]{16,}
        | (?!(?:19|20)\d\d(?!\d))\d{4,}
        | (?<=[/\#])\d+
    )(?![A-Za-z0-9])""",
    re.VERBOSE,
)
_EMBEDDING = re.compile(r"embed|rerank|minilm|(?:^|/)(?:bge|gte|voyage|(?:multilingual-)?e5)-", re.I)
_APIS = (".chat", ".completion", ".responses", ".messages")
_URL = re.compile(r"\w{1,10}://(?:[^/@]*@)?(\[[^\]]*\]|[^/:?#]*)")


def span_name(name: str) -> str:
    """A span's name can become a task type, and an id in it would give every run a type of its own."""
    return _short_span_name(name) if len(name) <= NAME_LENGTH else safe_name(_ID.sub("{id}", name[:_READ_LENGTH]))


@lru_cache(maxsize=8192)
def _short_span_name(name: str) -> str:
    return safe_name(_ID.sub("{id}", name))


def model_name(value: Any) -> str:
    """Libraries that join a stream's chunks repeat the model's id once for each chunk that held it."""
    return _short_model_name(value) if type(value) is str and len(value) <= NAME_LENGTH else _once(as_text(value))


def _once(text: str) -> str:
    period = (text + text).find(text, 1) if len(text) <= 100 * _READ_LENGTH else 0
    return as_name(text[:period] if period >= _SHORTEST_MODEL_ID else text)


_short_model_name = lru_cache(maxsize=1024)(_once)


def is_embedding_model(value: Any) -> bool:
    """Whether a model only ranks or embeds text, and so never answers."""
    return type(value) is str and _is_embedding_model(value[:NAME_LENGTH])


@lru_cache(maxsize=1024)
def _is_embedding_model(name: str) -> bool:
    return _EMBEDDING.search(name) is not None


def host_name(value: Any) -> str:
    """Some libraries give a whole URL as a server's address, and some add the name of its API to a provider's."""
    text = as_text(value)
    if "://" in text and (url := _URL.match(text[:_READ_LENGTH])):
        return as_name(url[1])
    return as_name(text.rpartition(".")[0] if text.endswith(_APIS) else text)
