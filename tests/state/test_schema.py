from enum import IntEnum
from typing import Annotated, Literal, NamedTuple

import pytest
from msgspec import Meta, defstruct, field, msgpack

from spanwatch.state import formats
from tests.state.schema import DECLARED, RELEASED, breaks, current, stored_types
from tests.state.schema_changes import changes
from tests.state.schema_text import describe, from_text, to_text


def test_what_is_stored_is_what_is_declared():
    if found := changes(from_text(DECLARED.read_text()), current()):
        advice = "If you meant this, run `python -m tests.state.schema` and commit the file that it writes."
        pytest.fail("\n".join([f"The stored data differs from {DECLARED.name}:", *map(str, found), advice]), False)


def test_all_that_a_release_stored_can_be_read():
    assert RELEASED
    for released in RELEASED:
        if message := breaks(released, current()):
            pytest.fail(message, pytrace=False)


def test_every_format_is_described():
    assert set(stored_types()) == {name for name, value in vars(formats).items() if isinstance(value, formats.Format)}


def record(*fields, **options):
    return defstruct("Record", fields, **options)


def row(*fields):
    return record(*fields, array_like=True)


def compare(old, new, new_format=1):
    """Through the text, and nested, as a real record is."""
    before = to_text(describe({"root": (1, record(("all", dict[str, list[old | None]])))}))
    return changes(from_text(before), describe({"root": (new_format, record(("all", dict[str, list[new | None]])))}))


A, B = ("a", int), ("b", int)
BREAKING = {
    "a renamed field": (record(("a", int, 0)), record(("b", int, 0))),
    "a removed field": (record(A, B), record(A)),
    "a new field with no default": (record(A), record(A, B)),
    "a narrower type": (record(("a", float)), record(A)),
    "a type that no longer takes None": (record(("a", int | None)), record(A)),
    "a new bound": (record(A), record(("a", Annotated[int, Meta(ge=0)]))),
    "a removed value": (record(("a", Literal["x", "y"])), record(("a", Literal["x"]))),
    "another tag": (record(A, tag="x"), record(A, tag="y")),
    "a removed alternative": (record(tag="x") | record(tag="y"), record(tag="x")),
    "names to positions": (record(A), row(A)),
    "swapped positions": (row(A, B), row(B, A)),
    "swapped positions, one of them renamed": (row(A, B), row(("c", int), A)),
    "swapped positions in a named tuple": (NamedTuple("Row", [A, B]), NamedTuple("Row", [B, A])),
    "a field put in the middle": (row(A, ("b", int, 0)), row(A, ("c", int, 0), ("b", int, 0))),
    "a longer tuple": (tuple[int, int], tuple[int, int, int]),
    "another key": (dict[str, int], dict[int, int]),
    "renumbered members": (IntEnum("Role", "TOOL MODEL"), IntEnum("Role", "MODEL TOOL")),
    "another default that is not stored": (record(("a", int, 0), omit_defaults=True), record(("a", int, 1))),
}
COMPATIBLE = {
    "a new field with a default": (record(A), record(A, ("b", int, 0)), {"a": 1}),
    "a field added at the end": (row(A), row(A, ("b", int, 0)), [1]),
    "a renamed position": (row(A), row(B), [1]),
    "a wider type": (record(A), record(("a", float | None)), {"a": 1}),
    "a new value": (record(("a", Literal["x"])), record(("a", Literal["x", "y"])), {"a": "x"}),
    "a new alternative": (record(tag="x"), record(tag="x") | record(tag="y"), {"type": "x"}),
    "a new last member": (IntEnum("Role", "TOOL"), IntEnum("Role", "TOOL MODEL"), 1),
    "another default that is always stored": (record(("a", int, 0)), record(("a", int, 1)), {"a": 0}),
}


@pytest.mark.parametrize("name", BREAKING)
def test_a_break_is_found_unless_the_format_is_raised(name):
    assert any(change.breaks for change in compare(*BREAKING[name]))
    assert not any(change.breaks for change in compare(*BREAKING[name], new_format=2))


@pytest.mark.parametrize("name", COMPATIBLE)
def test_a_compatible_change_must_be_declared_and_is_no_break(name):
    old, new, stored = COMPATIBLE[name]
    found = compare(old, new)
    assert found
    assert not any(change.breaks for change in found)
    assert msgpack.decode(msgpack.encode(stored), type=new)


def test_python_names_play_no_part():
    assert compare(record(("a", int, 0)), defstruct("Other", [("b", int, field(default=0, name="a"))])) == []


def test_a_new_field_adds_one_line():
    shared = record(A)
    before = to_text(describe({"root": (1, defstruct("Top", [("z", shared)]))}))
    after = to_text(describe({"root": (1, defstruct("Top", [("z", shared), ("b", shared | None, None)]))}))
    assert [line.split(":")[0] for line in set(before.splitlines()) ^ set(after.splitlines())] == ["b"]
