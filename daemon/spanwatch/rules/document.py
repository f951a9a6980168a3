"""A YAML file that remembers its lines, so that every complaint about it names a place."""

from __future__ import annotations

import re
import typing
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.scalarbool import ScalarBoolean

from spanwatch.errors import UserError
from spanwatch.rules.base import close_name, nearest
from spanwatch.text import encoding_of, without_half_characters

MAX_BYTES = 4 << 20
MAX_OPEN_BRACKETS = 200
MAX_VALUES = 1_000_000
"""Values are counted after aliases are expanded, since those can make a small file endless."""

Model = TypeVar("Model", bound=BaseModel)
Location = Sequence[str | int]


class DocumentError(UserError):
    """One line for each problem, as `file:line: message`."""


@dataclass(frozen=True)
class Document:
    """A parsed YAML file, which can be validated against a model and knows the line of each value."""

    name: str
    data: Any
    """Plain dicts, lists and scalars."""
    _marked: Any

    @classmethod
    def read(cls, path: Path) -> Document:
        try:
            with path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise DocumentError(f"{path}: {error.strerror}") from None
        if len(content) > MAX_BYTES:
            raise DocumentError(f"{path}: larger than {MAX_BYTES >> 20} MiB")
        return cls.parse(_decode(content, str(path)), str(path))

    @classmethod
    def parse(cls, text: str, name: str) -> Document:
        _check_nesting(text, name)
        try:
            with warnings.catch_warnings(action="ignore"):
                marked = YAML(typ="rt").load(text)
            return cls(name, _plain(marked, iter(range(MAX_VALUES))), marked)
        except MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            cause = "; ".join(part for part in (error.context, error.problem) if part)
            if "'\\t'" in cause:
                cause = "a tab; indent YAML with spaces"
            elif "alias" in cause:
                cause += "; a pattern that starts with * needs quotes"
            line = mark.line + 1 if mark else 1
            raise DocumentError(_paste_damage(text, name) or f"{name}:{line}: not valid YAML: {cause}") from None
        except ReaderError as error:
            line = text.count("\n", 0, error.position) + 1
            raise DocumentError(f"{name}:{line}: not valid YAML: {error.reason}") from None
        except RecursionError:
            raise DocumentError(f"{name}:1: nested too deeply") from None
        except (YAMLError, ValueError, TypeError, LookupError, AssertionError, AttributeError, OverflowError) as error:
            # The parser lets built-in errors escape for bad tags, dates and numbers.
            raise DocumentError(f"{name}:1: not valid YAML: {error}") from None

    def line(self, location: Location) -> int:
        """Return the line of the deepest part of the location that the file has."""
        node, line = self._marked, 0
        for part in location:
            try:
                line = (node.lc.item(part) if isinstance(node, list) else node.lc.key(part))[0]  # type: ignore[attr-defined]
                node = node[part]
            except (AttributeError, LookupError, TypeError):
                break
        return line + 1

    def problem(self, location: Location, message: str) -> str:
        return f"{self.name}:{self.line(location)}: {message}"

    def validate(self, model: type[Model], data: Any = ...) -> Model:
        """`data` stands in for the file's own, and must keep its layout."""
        try:
            return model.model_validate(self.data if data is ... else data)
        except ValidationError as error:
            problems = sorted(error.errors(), key=lambda detail: self.line(detail["loc"]))
            lines = (self.problem(detail["loc"], _explain(model, detail)) for detail in problems)
            raise DocumentError("\n".join(lines)) from None


def _decode(content: bytes, name: str) -> str:
    try:
        return content.decode(encoding_of(content)).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise DocumentError(f"{name}:{line}: not UTF-8 or UTF-16 text; save the file as UTF-8") from None


def _check_nesting(text: str, name: str) -> None:
    """The parser takes quadratic time over open brackets."""
    depth = 0
    for bracket in re.finditer(r"[][{}]", text):
        depth = depth + 1 if bracket[0] in "[{" else max(0, depth - 1)
        if depth > MAX_OPEN_BRACKETS:
            raise DocumentError(f"{name}:{text.count(chr(10), 0, bracket.start()) + 1}: nested too deeply")


def _paste_damage(text: str, name: str) -> str | None:
    """Name what copying from a web page leaves behind, which the parser blames on something else."""
    for number, line in enumerate(text.split("\n"), 1):
        if line.startswith("```"):
            return f"{name}:{number}: not valid YAML: a Markdown fence; remove the lines that start with ```"
        if re.match(r" *(-|(- )?[\w-]+:)?\xa0", line):
            return f"{name}:{number}: not valid YAML: a no-break space; type an ordinary space in its place"
    return None


def _plain(node: Any, allowance: Iterator[int]) -> Any:
    if next(allowance, None) is None:
        raise ValueError(f"more than {MAX_VALUES} values")
    if isinstance(node, dict):
        return {without_half_characters(str(key)): _plain(value, allowance) for key, value in node.items()}
    if isinstance(node, list):
        return [_plain(item, allowance) for item in node]
    if isinstance(node, bool | ScalarBoolean):
        return bool(node)
    if isinstance(node, str):
        return without_half_characters(node)
    for scalar in (int, float):
        if isinstance(node, scalar):
            return scalar(node)
    # YAML reads a time, and a name such as 2027-01-09, as a date.
    return node.isoformat() if isinstance(node, date) else node


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models_in(argument)


def _keys_at(model: type[BaseModel], location: Location) -> list[str]:
    models = [model]
    for part in location:
        fields = [field for m in models for name, field in m.model_fields.items() if part == (field.alias or name)]
        # A part that is no field is an index or a dict's key, and leaves the model as it is.
        models = [inner for field in fields for inner in _models_in(field.annotation)] or models
    return [field.alias or name for m in models for name, field in m.model_fields.items()]


def _explain(model: type[BaseModel], detail: ErrorDetails) -> str:
    location = [part for part in detail["loc"] if part != "[key]"]
    key = next((part for part in reversed(location) if isinstance(part, str)), "the file")
    match detail["type"]:
        case "extra_forbidden":
            return f"unknown key {key!r}; {nearest(key, _keys_at(model, location[:-1]))}"
        case "missing":
            return f"the key {key!r} is missing"
        case _ if detail["input"] is None:
            return f"{key}: has no value; give one or remove the key"
        case "value_error":
            return f"{key}: {detail['ctx']['error']}"
        case "literal_error" | "enum":
            valid = [word.strip("'") for word in detail["ctx"]["expected"].replace(" or ", ", ").split(", ")]
            given = str(detail["input"])[:80]
            hint = f"; did you mean {close!r}?" if (close := close_name(given, valid)) else ""
            return f"{key}: {given!r} is not one of {', '.join(valid)}{hint}"
        case "model_type" | "dict_type":
            return f"{key}: expected keys and values"
        case "tuple_type" | "list_type":
            return f"{key}: expected a list"
    return f"{key}: {detail['msg']}"
