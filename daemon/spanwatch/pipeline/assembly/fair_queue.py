"""A queue that makes room at the cost of whichever agent holds most of it."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from itertools import islice
from typing import Generic, TypeVar

from spanwatch_detectors.facts import AgentKey

Key = TypeVar("Key")
Item = TypeVar("Item")


class FairQueue(Generic[Key, Item]):
    """An ordered mapping whose items each belong to an agent."""

    def __init__(self) -> None:
        self.items: OrderedDict[Key, Item] = OrderedDict()
        """Least recently used first."""
        self._by_owner: dict[AgentKey, OrderedDict[Key, None]] = {}

    def put(self, key: Key, owner: AgentKey, item: Item) -> None:
        self.items[key] = item
        if owner not in self._by_owner:
            self._by_owner[owner] = OrderedDict()
        self._by_owner[owner][key] = None

    def touch(self, key: Key, owner: AgentKey) -> None:
        self.items.move_to_end(key)
        self._by_owner[owner].move_to_end(key)

    def remove(self, key: Key, owner: AgentKey) -> None:
        del self.items[key]
        owned = self._by_owner[owner]
        del owned[key]
        if not owned:
            del self._by_owner[owner]

    def oldest_of_largest(self, count: int, weight: Callable[[Item], int] | None = None) -> list[Key]:
        """Finding the largest owner looks at them all, so take several keys at a time."""

        def size(owner: AgentKey) -> tuple[int, AgentKey]:
            keys = self._by_owner[owner]
            return (sum(weight(self.items[key]) for key in keys) if weight else len(keys)), owner

        return list(islice(self._by_owner[max(self._by_owner, key=size)], count))
