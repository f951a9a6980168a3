"""Decide whether a worker is connected, and whether it is stuck. No I/O."""

from __future__ import annotations

from collections.abc import Mapping

DISCONNECTED_AFTER = 15.0
STUCK_AFTER = 300
"""A number of checks. They come each second, but only while Kafka answers, since a restart mends no outage."""


class Health:
    """The facts behind a worker's readiness and liveness probes."""

    def __init__(self) -> None:
        self._echo_at: float | None = None
        self._stalled: dict[str, tuple[int | None, int]] = {}

    def echoed(self, now: float) -> None:
        """Note that the worker has read back a record that it wrote."""
        self._echo_at = now

    def connected(self, now: float) -> bool:
        return self._echo_at is not None and now - self._echo_at < DISCONNECTED_AFTER

    def check(self, waiting: Mapping[str, int | None]) -> None:
        """Count one check. `waiting` maps each task with work to do to a number that changes as it makes progress."""
        before, self._stalled = self._stalled, {}
        for name, progress in waiting.items():
            previous, checks = before.get(name, (progress, 0))
            self._stalled[name] = progress, checks + 1 if previous == progress else 0

    def stuck(self) -> str | None:
        """Name the task that has stalled longest, since the others may only be waiting for it."""
        name, (_, checks) = max(self._stalled.items(), key=lambda item: item[1][1], default=("", (None, 0)))
        if checks >= STUCK_AFTER:
            return f"{name} has made no progress for {STUCK_AFTER // 60} minutes, though Kafka answers"
        return None
