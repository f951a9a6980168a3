"""Notice a service whose spans look like an agent's while none of them is read as an agent, a model or a tool."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

from spanwatch.formatting import counted
from spanwatch.pipeline.extract.names import is_embedding_model
from spanwatch.pipeline.extract.reduced_span import AGENT, EVALUATOR, MODEL, TOOL, ReducedSpan
from spanwatch.pipeline.otlp.model import Span
from spanwatch.privacy import safe_name
from spanwatch_detectors.facts import AgentKey

MAX_SERVICES = 100
_MAX_WORKING = 10_000
_OPENING = itemgetter(slice(200))
_KINDS = ("gen_ai.operation.name", "gen_ai.request.model", "openinference.span.kind", "llm.request.type")
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")
_AGENT_WORD = re.compile(
    r"(?<![a-z])(?:gen_?ai|ai|llms?|(?<!user.)agents?|prompts?|completions?|tools?|openai|anthropic|gemini|langchain"
    r"|(?:input|output|total).tokens)(?![a-z])"
)


class Arrivals(NamedTuple):
    """Where spans are taken, and what has come there without forming a run."""

    scheme: str
    host: str
    port: int
    spans: int
    notices: list[str]

    def otlp_url(self, reached_at: str = "localhost") -> str:
        """`reached_at` is a name of this machine, which is used if the receiver listens on every interface."""
        host = reached_at if self.host in ("0.0.0.0", "::") else self.host
        return f"{self.scheme}://{f'[{host}]' if ':' in host else host}:{self.port}"


@dataclass
class Unread:
    """The spans of one service that look like an agent's, with the first of them as an example."""

    service: AgentKey
    library: str
    name: str
    spans: int = 0
    has_ended: bool = False
    """A whole request has arrived, so a model or tool span is not just still running."""

    def __str__(self) -> str:
        library = f"the library {self.library}" if self.library else "a library that gives no name"
        return (
            f"{self.service} has sent {counted(self.spans, 'span')} from {library}, such as {self.name!r}. "
            "They look like an agent's and form no run: describe them under mapping.spans in the rules."
        )


class UnreadSpans:
    """A tally by service. One span that is read as an agent, a model or a tool takes its service off it for good."""

    def __init__(self) -> None:
        self.services: dict[AgentKey, Unread] = {}
        self._working: set[AgentKey] = set()

    def note(self, spans: Iterable[tuple[Span, ReducedSpan]]) -> None:
        working, services = self._working, self.services
        for raw, span in spans:
            if (service := span.agent) in working or len(working) >= _MAX_WORKING:
                continue
            if span.role in (AGENT, MODEL, TOOL, EVALUATOR):
                working.add(service)
                services.pop(service, None)
                continue
            if (service in services or len(services) < MAX_SERVICES) and _looks_like_an_agents(raw):
                if service not in services:
                    services[service] = Unread(service, safe_name(raw.scope), safe_name(raw.name))
                services[service].spans += 1
            if span.entry and service in services:
                services[service].has_ended = True

    def notices(self) -> list[str]:
        return [str(unread) for unread in self.services.values()]


def _looks_like_an_agents(span: Span) -> bool:
    if not has_agent_words(span.scope, span.attributes, (span.name,)):
        return False
    # A service that only indexes documents is read rightly as no agent.
    return not any(map(is_embedding_model, (span.name, *map(span.attributes.get, _KINDS))))


def has_agent_words(library: str, keys: Iterable[str], names: Iterable[str]) -> bool:
    """The names of a server's and a client's spans hold routes, in which any word may stand."""
    texts = (library, *keys, *[name for name in names if "/" not in name])
    return any(map(_has_agent_word, map(_OPENING, texts)))


@lru_cache(maxsize=4096)
def _has_agent_word(name: str) -> bool:
    return _AGENT_WORD.search(_WORD_START.sub("_", name).lower()) is not None
