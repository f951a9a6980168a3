"""Share a group with workers of release 0.1.0, during an upgrade or a rollback. No I/O."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from spanwatch.interfaces import Overloaded
from spanwatch.pipeline.extract.reduced_span import PLAIN, ReducedSpan
from spanwatch.runtime.kafka.messages import PROTOCOL, Watermarks

GONE_AFTER = 5
"""Each worker publishes its watermarks every second."""


class OlderWorkers:
    """What the watermarks show of workers that know no actions, mutes, fleet incidents or lookups."""

    def __init__(self) -> None:
        self.partitions: set[int] = set()
        """The judging partitions that they own. Faust gives a worker the same numbers in both stages."""
        self._now = 0
        self._seen_at = -GONE_AFTER

    def update(self, watermarks: Watermarks) -> None:
        if watermarks.protocol < PROTOCOL:
            self.partitions |= watermarks.assemblers.keys()
            self._seen_at = self._now or watermarks.at
        else:
            self.partitions -= watermarks.assemblers.keys()
            self._now = max(self._now, watermarks.at)

    @property
    def present(self) -> bool:
        """Whether one is running, and so may be given any partition at the next rebalance."""
        return bool(self.partitions) or self._now - self._seen_at < GONE_AFTER

    def refuse(self, what: str) -> None:
        if self.present:
            raise Overloaded(f"a worker of release 0.1.0 is running, and would lose {what}; finish the upgrade", 30)

    def readable(self, spans: Sequence[ReducedSpan]) -> Sequence[ReducedSpan]:
        """Make retrievals plain spans, as that release reads them. It would page for one under `allowed_tools`."""
        if not self.present:
            return spans
        return [replace(span, role=PLAIN, call=None) if span.call and span.call.lookup else span for span in spans]
