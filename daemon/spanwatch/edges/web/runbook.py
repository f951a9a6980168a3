"""The runbook as HTML, with an anchor for each detector."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup


@cache
def runbook_html() -> Markup:
    installed = Path(__file__).with_name("runbook.md")
    source = installed if installed.exists() else Path(__file__).parents[4] / "docs" / "runbook.md"
    return render_markdown(source.read_text(encoding="utf-8"))


def render_markdown(text: str) -> Markup:
    parser = MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")
    tokens = parser.parse(text)
    for index, token in enumerate(tokens):
        # The pages allow no style attributes, which is how tables align their columns.
        token.attrs.pop("style", None)
        if token.type == "heading_open":
            token.attrSet("id", re.sub(r"[^\w\- ]", "", tokens[index + 1].content.lower()).replace(" ", "-"))
        if token.children:
            token.children = _without_links_to_other_docs(token.children)
    return Markup(parser.renderer.render(tokens, parser.options, {}))


def _without_links_to_other_docs(tokens: list[Token]) -> list[Token]:
    """Other pages of the docs are not installed, so their links would be dead."""
    kept = []
    dead = False
    for token in tokens:
        if token.type == "link_open":
            dead = not str(token.attrs["href"]).startswith(("#", "https://", "http://"))
        if not (dead and token.type in ("link_open", "link_close")):
            kept.append(token)
    return kept
