"""Notice that a policy's tool is called and the argument that it checks is not there, which would let anything pass."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from spanwatch_detectors.attributes import Attribute
from spanwatch_detectors.builtin.policy.memory import Memory, Sighting
from spanwatch_detectors.builtin.policy.terms import Terms, Tools
from spanwatch_detectors.facts import RunFacts, ToolCall
from spanwatch_detectors.needs import Gap, Need

BLIND = "The policy is blind"
"""The opening of each alarm about a lost input."""
_CALLS = "calls"
_ANY_TOOL_CALLS = 20
_CHANCE = 1e-4
"""An argument counts as lost once it has been absent for so many calls in a row that chance is this unlikely."""


class Wanted(NamedTuple):
    """An argument that a policy reads from the calls that fit one pattern."""

    tools: Tools
    argument: str
    as_number: bool

    @property
    def key(self) -> str:
        return f"{self.tools} {self.argument}{' number' * self.as_number}"

    def is_lost(self, seen: Sighting) -> bool:
        """A check of every tool is meant for those that take the argument, which the first few calls may not."""
        is_early = self.tools.patterns == ("*",) and seen.has_content and seen.streak < _ANY_TOOL_CALLS
        return not is_early and _is_lost(seen)

    def is_in(self, call: ToolCall) -> bool:
        value = call.values.get(self.argument) if call.values else None
        return value is not None and not (self.as_number and value.number is None)


@lru_cache(1024)
def _wanted(terms: Terms) -> tuple[Wanted, ...]:
    named = [(each.tools, each.argument, each.min is not None or each.max is not None) for each in terms.arguments]
    named += [(each.tools, name, False) for each in terms.once for name in each.key]
    named += [(tools, name, False) for each in terms.order for tools in (each.tools, each.after) for name in each.same]
    named += [(each.tools, name, False) for each in terms.read_back for name in each.same]
    # Each pattern is followed apart, as one tool of a list may call the argument something else.
    apart = (Wanted(Tools((one,)), name, as_number) for tools, name, as_number in named for one in tools.patterns)
    return tuple(dict.fromkeys(apart))


def note_run(memory: Memory, terms: Terms, run: RunFacts) -> Iterator[tuple[Wanted, ToolCall | None]]:
    """Count a run's calls. Gives each lost argument with a call that lacks it, and each one found again with None."""
    for wanted in _wanted(terms):
        # A call that failed may have been refused for lacking the argument.
        calls = [call for call in run.calls if call in wanted.tools and (call.error is None or wanted.is_in(call))]
        if not calls:
            continue
        seen = memory.sightings.setdefault(wanted.key, Sighting())
        was_lost = wanted.is_lost(seen)
        for call in calls:
            _count(seen, wanted.is_in(call))
        seen.has_content = calls[-1].arguments is not None
        if wanted.is_lost(seen):
            yield wanted, calls[-1]
        elif was_lost:
            yield wanted, None


def note_calls(memory: Memory, run: RunFacts) -> bool:
    """Count whether a run shows its calls at all. True if it does not, and they count as lost."""
    if not run.calls and run.calls_known:
        return False
    _count(seen := memory.sightings.setdefault(_CALLS, Sighting()), bool(run.calls))
    return _is_lost(seen)


def note_attributes(memory: Memory, terms: Terms, run: RunFacts) -> Iterator[tuple[Attribute, bool]]:
    """Count a run's attributes. Gives each lost one with True, and each one found again with False."""
    for attribute in dict.fromkeys(limit.attribute for limit in terms.attributes):
        found = attribute.of(run) is not None
        # A run that was cut short may have ended before the attribute was set.
        if found or (run.complete and not run.failed):
            was_lost = _is_lost(seen := memory.sightings.setdefault(attribute.key, Sighting()))
            _count(seen, found)
            if _is_lost(seen) or was_lost:
                yield attribute, _is_lost(seen)


def _count(seen: Sighting, found: bool) -> None:
    if not found:
        seen.streak += 1
        return
    # The time for which it was lost says nothing of how often it is left out.
    seen.found, seen.absent, seen.streak = seen.found + 1, seen.absent + seen.streak * (not _is_lost(seen)), 0


def _is_lost(seen: Sighting) -> bool:
    """An optional argument may stay away for long, and one that every call had may not."""
    usually_absent = (seen.absent + 2) / (seen.absent + seen.found + 2)
    return seen.streak > 0 and (not seen.found or usually_absent**seen.streak < _CHANCE)


def gap(memory: Memory, terms: Terms) -> Gap | None:
    if terms.reads_calls and (seen := memory.sightings.get(_CALLS)) and _is_lost(seen):
        return Gap(Need.TOOL_CALLS)
    for wanted in _wanted(terms):
        if (seen := memory.sightings.get(wanted.key)) and wanted.is_lost(seen):
            if not seen.has_content:
                return Gap(Need.TOOL_CONTENT)
            return Gap(
                Need.TOOL_ARGUMENT,
                f"calls of {wanted.tools} show no {'number' if wanted.as_number else 'value'} at {wanted.argument}; "
                "correct the argument's name or dotted path in the policy, or say where it is in mapping.spans",
            )
    for limit in terms.attributes:
        if (seen := memory.sightings.get(limit.attribute.key)) and _is_lost(seen):
            return Gap(Need.ATTRIBUTE, limit.attribute.cure)
    return None
