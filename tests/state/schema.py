"""Describe everything that spanwatch stores, as it lies on disk: Python's own names play no part.

After a planned change, `python -m tests.state.schema` writes the description again.
"""

from enum import Enum

from msgspec import NODEFAULT, Struct, inspect, msgpack

from spanwatch.edges.notify import outbox
from spanwatch.pipeline.assembly import assembler, closed
from spanwatch.pipeline.judging import saving, state
from spanwatch.runtime.embedded import pipeline
from spanwatch.runtime.kafka import control, snapshots, stages
from spanwatch.state import export
from spanwatch_detectors.registry import BUILT_IN, sentinel_of
from tests.support.programs import ROOT

DECLARED = ROOT / "daemon/spanwatch/state/schema.txt"


def stored_types():
    return {
        "judge": saving.Snapshot,
        "agent_export": state.Backup,
        "export_file": export._Backup,
        "assembler": assembler._Snapshot,
        "closed_runs": list[closed.ClosedRun],
        "outbox": outbox._Stored,
        "journal": pipeline.Entry,
        "kafka_steps": stages.AssemblyStage.decoder.type,
        "kafka_runs": stages.JudgingStage.decoder.type,
        "kafka_control": control._decoder.type,
        "kafka_snapshot": snapshots.Snapshot,
        "kafka_assembly": stages._StoredAssembly,
        "kafka_judging": stages._StoredJudging,
    } | {f"sentinel_{name}": sentinel_of(name).state_type for name in sorted(BUILT_IN) if sentinel_of(name)}


def describe(types):
    """One line for each stored value. A record that occurs again points to its first place."""
    seen = {}
    return "".join(f"{line}\n" for name, kind in types.items() for line in _lines(name, inspect.type_info(kind), seen))


def _lines(path, kind, seen, note=""):
    summary, parts = _shape(path, kind, seen)
    yield f"{path}: {summary}{note}"
    for suffix, part, part_note in parts:
        yield from _lines(path + suffix, part, seen, part_note)


def _shape(path, kind, seen):
    match kind:
        case inspect.UnionType():
            members = [member for member in kind.types if not isinstance(member, inspect.NoneType)]
            null = " or null" if kind.includes_none else ""
            if len(members) == 1:
                summary, parts = _shape(path, members[0], seen)
                return summary + null, parts
            return "one of" + null, [(f"<{getattr(m, 'tag', n)}>", m, "") for n, m in enumerate(members)]
        case inspect.StructType() | inspect.NamedTupleType():
            if seen.setdefault(kind.cls, path) != path:
                return f"as {seen[kind.cls]}", []
            by_position = getattr(kind, "array_like", True)
            fields = enumerate(kind.fields) if by_position else sorted((f.encode_name, f) for f in kind.fields)
            tag = f", tagged {kind.tag}" if getattr(kind, "tag", None) else ""
            form = "record by position" if by_position else "record"
            return form + tag, [(f".{key}", field.type, _default(field)) for key, field in fields]
        case inspect.DictType():
            return "map", [("{key}", kind.key_type, ""), ("{}", kind.value_type, "")]
        case inspect.TupleType():
            return "tuple", [(f"[{n}]", item, "") for n, item in enumerate(kind.item_types)]
        case inspect.CollectionType():
            return "list", [("[]", kind.item_type, "")]
        case inspect.EnumType():
            return f"one of {sorted(member.value for member in kind.cls)}", []
        case inspect.LiteralType():
            return f"one of {sorted(kind.values)}", []
        case inspect.CustomType():
            return kind.cls.__name__, []
    return type(kind).__name__.removesuffix("Type").lower(), []


def _default(field):
    if field.default is NODEFAULT:
        return "" if field.required else ", optional"
    value = field.default.value if isinstance(field.default, Enum) else field.default
    return f", default {msgpack.decode(msgpack.encode(value)) if isinstance(value, Struct) else value!r}"


if __name__ == "__main__":
    DECLARED.write_text(describe(stored_types()))
