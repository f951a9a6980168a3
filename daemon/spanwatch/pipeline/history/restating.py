"""Give kept runs the inputs that other rules ask for, as far as their facts hold them in another form."""

from __future__ import annotations

import math
from collections.abc import Container, Iterable
from contextlib import suppress

from spanwatch.pipeline.history.blocks import Block, identity
from spanwatch.pipeline.judging.inputs import AgentEvent, time_of
from spanwatch.privacy import digest
from spanwatch.rules.model import RuleSet
from spanwatch.rules.prices import add_costs
from spanwatch.state import formats
from spanwatch_detectors.attributes import Attribute
from spanwatch_detectors.facts import AgentKey, RunFacts, Segment
from spanwatch_detectors.registry import attributes_of

_MAX_NAMES = 100_000


class SegmentNames:
    """The values of segments. A span's value is only a digest in its first runs, so later runs lend it theirs."""

    def __init__(self) -> None:
        self._values: dict[int, str] = {}
        self.attributes: set[tuple[AgentKey, str]] = set()
        """Those that are a segment in any run of the agent."""

    def note(self, event: AgentEvent) -> None:
        for segment in event.segments if isinstance(event, RunFacts) else ():
            if len(self.attributes) < _MAX_NAMES:
                self.attributes.add((event.agent, segment.attribute))
            if segment.value is not None and len(self._values) < _MAX_NAMES:
                self._values[segment.key] = segment.value

    def of(self, segment: Segment) -> str:
        return segment.value or self._values.get(segment.key) or f"#{segment.key:x}"


class Restater:
    """A filler of what reading under these rules would have added to a run: its cost, splits and attributes."""

    def __init__(self, rules: RuleSet, names: SegmentNames) -> None:
        self._prices, self._names, self._splits = rules.prices, names, sorted(rules.split_attributes)
        # A segment is a text on the top span or the resource, so it serves no other declaration.
        self._attributes = [each for each in rules.attributes if not (each.span or each.path) and _is_text(each)]
        self._shares = [each for signal in rules.signals if signal.equals for each in attributes_of(signal.detector)]

    def restate(self, event: AgentEvent, signals: Container[str]) -> None:
        """`signals` are those of the event's block."""
        if not isinstance(event, RunFacts):
            return
        add_costs(self._prices, event)
        if not (self._splits or self._attributes or self._shares):
            return
        segments = {segment.attribute: segment for segment in reversed(event.segments)}
        if splits := {name: self._names.of(segments[name]) for name in self._splits if name in segments}:
            event.splits = splits | (event.splits or {})
        if found := {
            each.key: self._value(each, segments[each.name]) for each in self._attributes if each.name in segments
        }:
            event.attributes = found | (event.attributes or {})
        # A run without the attribute counts as 0 towards a share, which is wrong if nobody looked for it.
        unread = (each for each in self._shares if each.key not in signals and not self._is_segment(each, event))
        if unknown := {each.key: math.nan for each in unread}:
            event.attributes = unknown | (event.attributes or {})

    def _is_segment(self, attribute: Attribute, run: RunFacts) -> bool:
        return attribute in self._attributes and (run.agent, attribute.name) in self._names.attributes

    def _value(self, attribute: Attribute, segment: Segment) -> float | str:
        if attribute.equals is None:
            return self._names.of(segment)
        return float(any(digest(f"{attribute.name}={text}") == segment.key for text in attribute.texts))


def restated(blocks: Iterable[Block], rules: RuleSet) -> list[AgentEvent]:
    """The events of a few blocks, each once and in order of time. A block that cannot be read is left out."""
    found: dict[bytes, tuple[AgentEvent, Block]] = {}
    for block in blocks:
        with suppress(formats.Damaged, formats.NewerFormat):
            found |= {identity(event): (event, block) for event in block.events()}
    names = SegmentNames()
    for event, _ in found.values():
        names.note(event)
    restater = Restater(rules, names)
    for event, block in found.values():
        restater.restate(event, block.signals)
    return sorted((event for event, _ in found.values()), key=time_of)


def _is_text(attribute: Attribute) -> bool:
    return attribute.equals is not None or (attribute.per_run == "last" and not attribute.as_number)
