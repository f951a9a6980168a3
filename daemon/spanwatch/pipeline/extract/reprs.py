"""Read the objects that a library wrote with Python's `repr` where it should have written JSON.

`ast` does not serve: it refuses `<Role.USER: 'user'>` and pydantic's `a=1 b=2`, and hostile text can crash it.
"""

from __future__ import annotations

import re
from typing import Any

from spanwatch.pipeline.extract import clipping
from spanwatch.pipeline.extract.values import as_number, parsed

MAX_REPR_LENGTH = 2**20
_MAX_DEPTH = 64

_OPENING = re.compile(r"""[\[(]?(?:\{['"\d}]|[A-Za-z_][\w.]{0,80}\(|[a-z_]\w{0,60}=)|\['""")
_TOKEN = re.compile(
    r"""[\s,]*+(?:
        b?(?P<text>'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+")
        | (?P<key>[A-Za-z_]\w*+)=
        | (?P<opening>[\[{(]|[A-Za-z_][\w.]*+\()
        | (?P<closing>[\]})])
        | (?P<colon>:)
        | (?P<word>[\w.+-]++)
        | <[\w.]++:\ (?P<enum>'[^'\\]*+')>
        | (?P<opaque><(?:[^<>]++|<[^<>]*+>)*+>)
    )""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r"}
_WORDS = {"None": None, "True": True, "False": False}
_INTEGER = re.compile(r"-?[0-9]{1,18}")


class _Open:
    """A bracket that has not closed yet."""

    def __init__(self, opening: str) -> None:
        self.opening = opening
        self.items: list[Any] = []
        self.members: dict[str, Any] = {}
        self.key: str | None = None

    def add(self, value: Any) -> None:
        if self.key is None:
            self.items.append(value)
        else:
            self.members[self.key], self.key = value, None

    def value(self) -> Any:
        """An object becomes its named fields, and one such as `Decimal('4.5')` its only argument."""
        if self.members or (self.opening == "{" and not self.items):
            return self.members
        return self.items[0] if len(self.items) == 1 and self.opening not in ("[", "(", "{") else self.items


def loaded(value: Any) -> Any:
    """What a text holds as JSON or as a repr, even inside a JSON string. Anything else comes back as it is."""
    value = parsed(value)
    if type(value) is str:
        value = parsed(value)
    return from_repr(value) if type(value) is str else value


def fields_of(value: Any) -> dict[str, Any]:
    """The members of an object in JSON or in a repr; none for anything else."""
    value = loaded(value)
    return value if type(value) is dict else {}


def from_repr(text: str) -> Any:
    """The dict or list that a repr shows. Any other text, such as a repr that was cut short, comes back as it is."""
    if not _OPENING.match(text):
        return text
    if len(text) > MAX_REPR_LENGTH:
        clipping.count()
        return text
    stack, position, end = [_Open("")], 0, len(text.rstrip())
    while position < end:
        if not (token := _TOKEN.match(text, position)) or not _take(stack, token):
            return text
        position = token.end()
    whole = stack[0]
    if len(stack) > 1 or len(whole.items) != (0 if whole.members else 1):
        return text
    value = whole.value()
    return value if type(value) in (dict, list) else text


def _take(stack: list[_Open], token: re.Match[str]) -> bool:
    """Whether the token can stand here."""
    kind, current = token.lastgroup, stack[-1]
    said = token[kind or 0]
    if kind == "text" or kind == "enum":
        current.add(_ESCAPE.sub(_unescaped, said[1:-1]) if "\\" in said else said[1:-1])
    elif kind == "key":
        current.key = said
    elif kind == "colon":
        if current.opening != "{" or not current.items:
            return False
        current.key = str(current.items.pop())
    elif kind == "opening":
        stack.append(_Open(said))
        return len(stack) <= _MAX_DEPTH
    elif kind == "closing":
        if len(stack) == 1:
            return False
        stack[-2].add(current.value())
        stack.pop()
    else:
        current.add(_word(said) if kind == "word" else None)
    return True


def _word(said: str) -> Any:
    if said in _WORDS:
        return _WORDS[said]
    if _INTEGER.fullmatch(said):
        return int(said)
    return said if (number := as_number(said)) is None else number


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    if len(code) == 1:
        return _ESCAPED.get(code, code)
    point = int(code[1:], 16)
    # Half of a surrogate pair cannot be encoded.
    return "\ufffd" if 0xD800 <= point <= 0xDFFF else chr(point)
