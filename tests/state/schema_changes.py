"""Find what differs between two schemas, and whether the newer can still read all that the older describes.

Records are paired by their place in the data, so the names of Python classes and modules play no part.
"""

import ast
from typing import NamedTuple

from tests.state.schema_text import BY_POSITION, OMITS_DEFAULTS, ROOTS


class Change(NamedTuple):
    place: str
    text: str
    breaks: bool
    """Old data would fail to load, lose a value or be misread."""

    def __str__(self):
        return f"{self.place}: {self.text}"


def changes(old, new):
    found = []
    before, after = old[ROOTS].fields, new[ROOTS].fields
    for name, was in before.items():
        if (now := after.get(name)) is None:
            found.append(Change(name, "is no longer read", True))
        elif now.default != was.default:
            # The upgrade steps of a raised format answer for whatever changed inside it.
            is_lower = int(now.default) < int(was.default)
            found.append(Change(name, f"went from format {was.default} to {now.default}", is_lower))
        else:
            found += _Comparison(old, new).types(name, _parse(was.type), _parse(now.type))
    return found + [Change(name, "is new", False) for name in after if name not in before]


def _parse(text):
    return ast.parse(text, mode="eval").body


def _members(node):
    """Each alternative of a union. Every value of a literal counts as one."""
    if isinstance(node, ast.BinOp):
        return _members(node.left) + _members(node.right)
    if isinstance(node, ast.Subscript) and node.value.id == "Literal":
        return _arguments(node)
    return [node]


def _arguments(node):
    return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


def _wider(node):
    """The types that take every value of this one."""
    match node:
        case ast.Constant(value=value):
            return {"any", type(value).__name__}
        case ast.Call(func=plain):
            return {"any", plain.id}
        case ast.Name(id="int"):
            return {"any", "float"}
    return {"any"}


class _Comparison:
    def __init__(self, old, new):
        self._old, self._new, self._compared = old, new, set()

    def types(self, place, old, new):
        before = {self._form(member, self._old): member for member in _members(old)}
        after = {self._form(member, self._new): member for member in _members(new)}
        for form, was in before.items():
            now = after.get(form)
            if now is None:
                yield Change(place, f"no longer takes {form}", not _wider(was) & after.keys())
            elif isinstance(was, ast.Subscript):
                for pair in zip(_arguments(was), _arguments(now), strict=True):
                    yield from self.types(f"{place}[]", *pair)
            elif isinstance(was, ast.Attribute):
                yield from self._records(place, ast.unparse(was), ast.unparse(now))
        yield from (Change(place, f"now takes {form}", False) for form in after if form not in before)

    @staticmethod
    def _form(node, schema):
        """What tells one alternative of a union from the others in the stored data."""
        if isinstance(node, ast.Attribute):
            return "a record " + schema[ast.unparse(node)].layout.removesuffix(f", {OMITS_DEFAULTS}")
        if isinstance(node, ast.Subscript):
            return f"a tuple of {len(_arguments(node))}" if node.value.id == "tuple" else f"a {node.value.id}"
        return ast.unparse(node)

    def _records(self, place, *labels):
        if labels in self._compared:
            return
        self._compared.add(labels)
        old, new = self._old[labels[0]], self._new[labels[1]]
        if old.layout != new.layout:
            yield Change(place, f"is now stored {new.layout}", False)
        if old.layout.startswith(BY_POSITION):
            new_names = dict(zip(old.fields, new.fields, strict=False))
        else:
            new_names = {name: name for name in old.fields if name in new.fields}
        for name, was in old.fields.items():
            at, new_name = f"{place}.{name}", new_names.get(name)
            if new_name is None:
                yield Change(at, "is gone, so its stored value would be lost", True)
                continue
            if new_name != name:
                has_moved = name in new.fields or new_name in old.fields
                yield Change(at, f"its position now holds {new_name}", has_moved)
            now = new.fields[new_name]
            if now.default != was.default:
                is_implied = was.default is not None and old.layout.endswith(OMITS_DEFAULTS)
                yield Change(at, f"its default went from {was.default} to {now.default}", is_implied)
            yield from self.types(at, _parse(was.type), _parse(now.type))
        for name, now in new.fields.items():
            if name not in new_names.values():
                yield Change(f"{place}.{name}", "is new" if now.default else "is new, with no default", not now.default)
