"""Whether a daemon's receivers have taken its alerts, as its metrics tell."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from prometheus_client.parser import text_string_to_metric_families

_PREFIX = "spanwatch_notifications_"


@dataclass(frozen=True)
class Deliveries:
    """Counts of notifications, by receiver."""

    sent: Counter[str]
    dropped: Counter[str]
    pending: Counter[str]

    @classmethod
    def parse(cls, metrics: str) -> Deliveries:
        counts: dict[str, Counter[str]] = {"sent_total": Counter(), "dropped_total": Counter(), "pending": Counter()}
        lines = "".join(line for line in metrics.splitlines(keepends=True) if line.startswith(_PREFIX))
        for family in text_string_to_metric_families(lines):
            for sample in family.samples:
                if (count := counts.get(sample.name.removeprefix(_PREFIX))) is not None:
                    count[sample.labels["receiver"]] += int(sample.value)
        return cls(*counts.values())

    @property
    def receivers(self) -> list[str]:
        return sorted({*self.sent, *self.dropped, *self.pending})

    def failing_since(self, before: Deliveries) -> list[str]:
        return sorted({*(+self.pending), *(self.dropped - before.dropped)})
