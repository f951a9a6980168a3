"""Damage real spans and rules as the fuzzer's bytes direct. Random bytes alone would seldom get past a parser."""

import json
from copy import copy

import atheris

from spanwatch.pipeline.extract.values import parsed
from spanwatch.pipeline.otlp.model import Batch

_ODD_VALUES = (
    None,
    True,
    0,
    -1,
    2**63 - 1,
    1e308,
    0.5,
    "",
    "{",
    "null",
    "1e999",
    "9" * 30,
    b"\xff",
    [],
    {},
    [[]],
    [None],
)


def mutated(batches, data):
    chooser = _Chooser(data)
    original = chooser.pick(batches)
    batch = Batch(list(map(copy, original.spans)), list(map(copy, original.logs)))
    for span in batch.spans:
        span.events = tuple(map(copy, span.events))
    while chooser.bytes.remaining_bytes():
        record, other = chooser.pick(batch.spans + batch.logs), chooser.pick(chooser.pick(batches).spans)
        match chooser.pick(("value", "value", "value", "borrow", "event", "link")):
            case "value":
                record.attributes = chooser.damaged(record.attributes, keep_type=True)
            case "borrow":
                record.attributes, record.scope = other.attributes | record.attributes, other.scope
            case "event" if events := getattr(record, "events", ()):
                event = chooser.pick(events)
                event.attributes = chooser.damaged(event.attributes, keep_type=True)
            case "event" if hasattr(record, "body"):
                record.body = chooser.damaged(record.body)
            case "link":
                span, relative = chooser.pick(batch.spans), chooser.pick(batch.spans)
                name = chooser.pick(("parent_id", "span_id", "kind", "name"))
                setattr(span, name, relative.span_id if name.endswith("id") else getattr(other, name))
                span.error = chooser.pick((False, True))
    return batch


def mutated_document(documents, data):
    chooser = _Chooser(data)
    document = chooser.pick(documents)
    for _ in range(chooser.pick((1, 2))):
        document = chooser.damaged(document, keep_type=True)
    return json.dumps(document, default=repr).encode()


class _Chooser:
    def __init__(self, data):
        self.bytes = atheris.FuzzedDataProvider(data)

    def pick(self, options):
        return options[self.bytes.ConsumeIntInRange(0, len(options) - 1)]

    def damaged(self, value, keep_type=False):
        """A copy with one part changed, which may lie inside JSON that is held as text."""
        if keep_type or self.pick((True, True, True, False)):
            if isinstance(value, dict) and value:
                key = self.pick(list(value))
                rest = {name: item for name, item in value.items() if name != key}
                return value | {key: self.damaged(value[key])} if self.pick((True, True, True, False)) else rest
            if isinstance(value, list) and value:
                at = self.pick(range(len(value)))
                return [*value[:at], self.damaged(value[at]), *value[at + 1 :]]
            if isinstance(value, str) and (inner := parsed(value)) is not value:
                return json.dumps(self.damaged(inner), default=repr)
        if keep_type:
            return value
        if self.pick((True, False)):
            return self.pick(_ODD_VALUES)
        kept = value[: self.pick(range(len(value) + 1))] if isinstance(value, str) else ""
        return kept + self.bytes.ConsumeUnicodeNoSurrogates(self.pick(range(24)))
