"""Turn a view's content into HTML. There are no scripts, and nothing is fetched."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup

from spanwatch.edges.web import page_models, plots, states, steps
from spanwatch.edges.web.bodies import MAX_COMMENT, MAX_NAME
from spanwatch.edges.web.links import Links
from spanwatch.formatting import amount, counted, duration, figure, moment, printable, shift, words

TraceLink = Callable[[str], str | None]

_TEMPLATES = Path(__file__).with_name("templates")


@cache
def _stylesheet() -> str:
    return "".join((_TEMPLATES / name).read_text(encoding="utf-8") for name in ("base.css", "parts.css", "narrow.css"))


@cache
def content_security_policy() -> str:
    digest = b64encode(sha256(_stylesheet().encode()).digest()).decode()
    return f"default-src 'none'; style-src 'sha256-{digest}'; img-src data:; form-action 'self'; base-uri 'none'"


def _as_text(value: Any) -> Any:
    """Escaping keeps tags out; this also keeps out characters that reorder or hide what is beside them."""
    return value if isinstance(value, Markup | int | float) else printable(str(value))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        finalize=_as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    for function in (amount, counted, duration, figure, moment, words):
        environment.filters[function.__name__] = function
    environment.globals.update(
        stylesheet=Markup(_stylesheet()),
        policy=content_security_policy(),
        plots=plots,
        shift=shift,
        signal_label=page_models.signal_label,
        steps_of=steps.steps_of,
        abridged=steps.abridged,
        count_states=page_models.count_states,
        agent_state=states.agent_state,
        shown_state=states.shown_state,
        MAX_NAME=MAX_NAME,
        MAX_COMMENT=MAX_COMMENT,
        ending=states.ending,
        STATES=states.STATES,
    )
    return environment


def template(name: str) -> Template:
    return _environment().get_template(f"{name}.html")


class Renderer:
    """The templates with their shared context. `now` is None in a report, which is read later and shows no ages."""

    def __init__(self, links: Links, trace_link: TraceLink | None, now: float | None) -> None:
        self._trace_link = trace_link
        self.shared = {"links": links, "trace_link": self._safe_trace_link, "now": now, "served": now is not None}

    def view(self, name: str, shown: page_models.Content) -> Markup:
        return Markup(template(name).render(self.shared | shown))

    def _safe_trace_link(self, trace_id: str) -> str | None:
        url = self._trace_link(trace_id) if self._trace_link else None
        return url if url and url.lower().startswith(("https://", "http://")) else None
