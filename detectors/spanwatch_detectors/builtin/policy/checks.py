"""Check one run against a policy.

What a run *did* is always judged. What it *left out* is judged only where the spans could have shown it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from spanwatch_detectors.builtin.policy.memory import Memory, digest
from spanwatch_detectors.builtin.policy.terms import ArgumentCheck, HandOff, Once, Order, ReadBack, Terms, Tools
from spanwatch_detectors.facts import RunFacts, ToolCall

Key = tuple[int, ...]


class Breach(NamedTuple):
    """One way in which a run broke its policy."""

    kind: str
    tool: str
    text: str
    certain: bool = True
    """False where the spans lack what the check needs."""


class RunCheck:
    """The check of one run against a policy, given what the policy remembers of earlier runs."""

    def __init__(self, terms: Terms, memory: Memory, run: RunFacts) -> None:
        self._terms, self._memory, self._run = terms, memory, run
        self._calls = run.calls
        self._since = run.ended - terms.remember
        self._whole = run.complete and run.calls_known
        # A run that resumes in the same trace is the same conversation, even without an id.
        self._conversation = run.trace_id if run.conversation is None else run.conversation

    def breaches(self) -> Iterator[Breach]:
        terms = self._terms
        if terms.forbidden or terms.allowed:
            yield from self._tools()
        for check in terms.arguments:
            yield from self._argument(check)
        for order in terms.order:
            yield from self._order(order)
        for read_back in terms.read_back:
            yield from self._read_back(read_back)
        for once in terms.once:
            yield from self._once(once)
        for hand_off in terms.hand_off:
            yield from self._hand_off(hand_off)

    def missing_tool(self) -> int | None:
        """The index of the first required tool that neither this run nor an earlier turn has called with success."""
        if not self._terms.required or self._run.paused or self._run.small_talk or not self._history_known():
            return None
        for index, tools in enumerate(self._terms.required):
            if not any(self._successes(tools)) and not self._recalls("called", tools.patterns):
                return index
        return None

    def take_notes(self) -> None:
        """Keep what later runs will be judged by."""
        run, terms = self._run, self._terms
        for once in terms.once:
            for _, call in self._successes(once.tools):
                if once.per != "run" and (key := _key(call, once.key)) is not None:
                    self._memory.write(self._write_id(once, key), run.ended, self._run_id())
        if not (terms.order or terms.required) or (run.conversation is None and not run.paused):
            return
        if not self._whole:
            self._note("gap")
        if run.paused:
            self._note("paused")
        for order in terms.order:
            for _, call in self._successes(order.after):
                self._note("before", order.after.patterns, order.same, _key(call, order.same))
        for tools in terms.required:
            if any(self._successes(tools)):
                self._note("called", tools.patterns)

    def _tools(self) -> Iterator[Breach]:
        forbidden, allowed = self._terms.forbidden, self._terms.allowed
        for index, call in enumerate(self._calls):
            if forbidden and call in forbidden:
                yield self._breach("forbidden_tools", index, "is forbidden")
            elif allowed and not call.lookup and call not in allowed:
                yield self._breach("allowed_tools", index, "is not among the allowed tools")

    def _argument(self, check: ArgumentCheck) -> Iterator[Breach]:
        name, kind = check.argument, f"arguments:{check.argument}"
        for index, call in self._calls_to(check.tools):
            value = call.values.get(name) if call.values else None
            if value is None:
                if call.arguments is None:
                    yield self._unchecked(kind, call, "the spans carry no tool arguments")
                continue
            if value.number is None:
                if check.min is not None or check.max is not None:
                    yield self._unchecked(kind, call, f"{name} is not a number")
            elif check.max is not None and value.number > check.max:
                yield self._breach(kind, index, f"had {name} {value.number:.15g}, above the limit of {check.max:.15g}")
            elif check.min is not None and value.number < check.min:
                yield self._breach(kind, index, f"had {name} {value.number:.15g}, below the limit of {check.min:.15g}")
            if attribute := check.equals_attribute:
                expected = (self._run.values or {}).get(attribute)
                if expected is None:
                    if self._whole:
                        yield self._unchecked(kind, call, f"the run has no attribute {attribute}")
                elif expected.digest != value.digest:
                    yield self._breach(kind, index, f"had a {name} that differs from the run's {attribute}")

    def _order(self, order: Order) -> Iterator[Breach]:
        calls = self._calls_to(order.tools)
        if not calls or not self._history_known():
            return
        first: dict[Key | None, int] = {}
        for index, call in self._successes(order.after):
            first.setdefault(_key(call, order.same), index)

        def allowed_by(key: Key | None, index: int) -> bool:
            in_this_run = key in first and self._follows(index, first[key])
            return in_this_run or self._recalls("before", order.after.patterns, order.same, key)

        for index, call in calls:
            key = _key(call, order.same)
            if key is not None and allowed_by(key, index):
                continue
            # A call that does not show its key could be about any record.
            lacking = f"shows no {' or no '.join(order.same)}"
            if key is None and (
                self._run.conversation is not None or any(allowed_by(k, index) for k in (*first, None))
            ):
                yield self._unchecked("order", call, f"the call {lacking}")
            elif order.same and allowed_by(None, index):
                yield self._unchecked("order", call, f"{order.after} {lacking}")
            else:
                yield self._breach("order", index, f"did not follow a successful {order.after}{_same(order.same)}")

    def _read_back(self, read_back: ReadBack) -> Iterator[Breach]:
        writes = self._successes(read_back.tools)
        if not writes or not self._whole or self._run.paused:
            return
        last = {_key(call, read_back.same): index for index, call in self._successes(read_back.read)}
        for index, call in writes:
            key = _key(call, read_back.same)
            if not any(k in last and self._follows(last[k], index) for k in (last if key is None else (key, None))):
                text = f"was not read back with {read_back.read}{_same(read_back.same)}"
                yield self._breach("read_back", index, text)

    def _once(self, once: Once) -> Iterator[Breach]:
        first: dict[Key, int] = {}
        for index, call in self._successes(once.tools):
            key = _key(call, once.key)
            if key is None:
                yield self._unchecked("at_most_once", call, f"the call shows no {' or no '.join(once.key)}")
            elif first.setdefault(key, index) != index:
                yield self._breach("at_most_once", index, f"repeated step {first[key] + 1}{_same(once.key)}")
            elif once.per != "run":
                earlier = self._memory.read(self._write_id(once, key), self._since)
                # A run that is delivered twice has not written twice.
                if earlier and earlier.detail != self._run_id():
                    yield self._breach("at_most_once", index, f"repeated a write of an earlier run{_same(once.key)}")

    def _hand_off(self, hand_off: HandOff) -> Iterator[Breach]:
        if not self._whole:
            return
        failures = 0
        for index, call in enumerate(self._calls):
            if call in hand_off.to:
                failures = 0 if call.error is None else failures
            elif call.error is not None and call in hand_off.tools:
                failures += 1
                if failures == hand_off.max_failures + 1:
                    text = f"was failed attempt {failures}, but {hand_off.to} is due after {hand_off.max_failures}"
                    yield self._breach("hand_off", index, text)

    def _history_known(self) -> bool:
        if not self._whole or self._recalls("gap"):
            return False
        # A paused run may be the second half of one that was never seen.
        return not self._run.paused or self._recalls("paused")

    def _follows(self, later: int, earlier: int) -> bool:
        if later == earlier + 1:
            return not self._calls[later].concurrent
        return self._batches[later] > self._batches[earlier]

    @cached_property
    def _batches(self) -> list[int]:
        """A number for each call, shared by those that were made at once.

        Sub-agents that work side by side overlap each other while each awaits its own calls, so theirs form no batch.
        """
        previous = (None, *self._calls)
        together = (
            call.concurrent and before is not None and not (call.sub_agent or before.sub_agent)
            for before, call in zip(previous, self._calls, strict=False)
        )
        return list(accumulate(int(not joined) for joined in together))

    def _calls_to(self, tools: Tools) -> list[tuple[int, ToolCall]]:
        return [(index, call) for index, call in enumerate(self._calls) if call in tools]

    def _successes(self, tools: Tools) -> list[tuple[int, ToolCall]]:
        return [(index, call) for index, call in enumerate(self._calls) if call.error is None and call in tools]

    def _note(self, *about: object) -> None:
        self._memory.write(digest(self._conversation, *about), self._run.ended)

    def _recalls(self, *about: object) -> bool:
        return self._memory.read(digest(self._conversation, *about), self._since) is not None

    def _run_id(self) -> int:
        return digest(self._run.trace_id, self._run.span_id)

    def _write_id(self, once: Once, key: Key) -> int:
        return digest(self._conversation if once.per == "conversation" else None, once.tools.patterns, once.key, key)

    def _breach(self, kind: str, index: int, what: str) -> Breach:
        call = self._calls[index]
        name = call.tool if call.scope == call.tool else f"{call.tool}, {call.scope}"
        return Breach(kind, call.tool, f"step {index + 1} ({name}) {what}")

    @staticmethod
    def _unchecked(kind: str, call: ToolCall, why: str) -> Breach:
        return Breach(f"unchecked:{kind}", call.tool, f"the policy cannot check {call.tool}: {why}", certain=False)


def _key(call: ToolCall, arguments: Sequence[str]) -> Key | None:
    values = call.values or {}
    return tuple(values[name].digest for name in arguments) if all(name in values for name in arguments) else None


def _same(arguments: Sequence[str]) -> str:
    return f" for the same {' and '.join(arguments)}" if arguments else ""
