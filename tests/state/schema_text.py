"""Write stored types as text, and read that text back.

The text has a section for each record and a line for each field. The first section lists what is stored at the top.
"""

import re
from dataclasses import dataclass
from enum import Enum
from typing import get_origin

from msgspec import NODEFAULT, Struct, inspect

ROOTS = "stored"
BY_NAME, BY_POSITION, OMITS_DEFAULTS = "by name", "by position", "defaults left out"
_CONSTRAINTS = ("gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "pattern")


@dataclass
class Field:
    type: str
    default: str | None = None
    """For a root, its format number."""


@dataclass
class Record:
    layout: str
    fields: dict[str, Field]


def describe(roots):
    """Takes `{name: (format number, type)}`, and gives each record by its label."""
    records, labels = {}, {}

    def label_of(kind):
        if kind.cls not in labels:
            label = f"{kind.cls.__module__.rpartition('.')[2]}.{kind.cls.__name__}"
            while label in labels.values():
                label += "_"
            labels[kind.cls] = label
            records[label] = _record(kind, label_of)
        return labels[kind.cls]

    top = {name: Field(_type(inspect.type_info(kind), label_of), str(number)) for name, (number, kind) in roots.items()}
    return {ROOTS: Record("each with its format number", top)} | dict(sorted(records.items()))


def _record(kind, label_of):
    if isinstance(kind, inspect.EnumType):
        members = sorted(kind.cls, key=lambda member: member.value)
        return Record(BY_POSITION, {member.name: Field(f"Literal[{member.value}]", "...") for member in members})
    fields = {field.encode_name: Field(_type(field.type, label_of), _default(field)) for field in kind.fields}
    by_position = getattr(kind, "array_like", isinstance(kind, inspect.NamedTupleType))
    layout = [BY_POSITION if by_position else BY_NAME]
    if getattr(kind, "tag", None) is not None:
        layout.append(f"{kind.tag_field} {kind.tag!r}")
    if isinstance(kind, inspect.StructType) and (get_origin(kind.cls) or kind.cls).__struct_config__.omit_defaults:
        layout.append(OMITS_DEFAULTS)
    return Record(", ".join(layout), fields if by_position else dict(sorted(fields.items())))


def _type(kind, label_of):
    match kind:
        case inspect.Metadata():
            return _type(kind.type, label_of)
        case inspect.UnionType():
            return " | ".join(_type(member, label_of) for member in kind.types)
        case inspect.EnumType() if all(isinstance(member.value, str) for member in kind.cls):
            return f"Literal{sorted(member.value for member in kind.cls)}"
        case inspect.LiteralType():
            return f"Literal{sorted(kind.values)}"
        case inspect.EnumType() | inspect.StructType() | inspect.NamedTupleType():
            return label_of(kind)
        case inspect.DataclassType() | inspect.TypedDictType():
            return label_of(kind)
        case inspect.DictType():
            return f"dict[{_type(kind.key_type, label_of)}, {_type(kind.value_type, label_of)}]"
        case inspect.TupleType():
            return f"tuple[{', '.join(_type(item, label_of) for item in kind.item_types)}]"
        case inspect.SetType() | inspect.FrozenSetType():
            return f"set[{_type(kind.item_type, label_of)}]"
        case inspect.CollectionType():
            return f"list[{_type(kind.item_type, label_of)}]"
        case inspect.CustomType():
            return kind.cls.__name__
    name = type(kind).__name__.removesuffix("Type").lower().replace("bytearray", "bytes")
    limits = [f"{key}={value!r}" for key in _CONSTRAINTS if (value := getattr(kind, key, None)) is not None]
    return f"{name}({', '.join(limits)})" if limits else name


def _default(field):
    if field.required:
        return None
    value = field.default if field.default_factory is NODEFAULT else field.default_factory()
    if isinstance(value, Struct) or hasattr(value, "_fields") or hasattr(value, "shape") or value is NODEFAULT:
        return "..."
    if isinstance(value, Enum):
        return repr(value.value)
    return "empty" if hasattr(value, "__len__") and not len(value) else repr(value)


def to_text(schema):
    lines = ["# What spanwatch stores. `python -m tests.state.schema` writes this file."]
    for label, record in schema.items():
        lines += ["", f"[{label}] {record.layout}"]
        for name, field in record.fields.items():
            lines.append(f"{name}: {field.type}" + (f" = {field.default}" if field.default else ""))
    return "\n".join(lines) + "\n"


def from_text(text):
    schema = {}
    for section in text.strip().split("\n\n")[1:]:
        heading, *lines = section.splitlines()
        label, layout = re.fullmatch(r"\[(.+?)\] (.+)", heading).groups()
        fields = [re.fullmatch(r"(.+?): (.+?)(?: = (.+))?", line).groups() for line in lines]
        schema[label] = Record(layout, {name: Field(kind, default) for name, kind, default in fields})
    return schema
