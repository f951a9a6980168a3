"""Tell a missing ACL from a denial that passes, as when Amazon MSK renews a session. No I/O."""

from __future__ import annotations

import time
from collections.abc import Callable

import structlog
from aiokafka import errors

from spanwatch.errors import UserError

DENIED = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
)
PROVEN_AFTER = 30.0
"""A worker that has run this long had the ACLs that it needs, so a denial may pass."""
PATIENCE = 300.0
OVER_AFTER = 60.0
"""Whatever was denied is tried again sooner than this."""

log = structlog.get_logger()


class Denials:
    """The authorization errors of one worker."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._working_since = float("inf")
        self._first = self._last = float("-inf")

    def began_working(self) -> None:
        self._working_since = self._clock()

    def check(self, error: BaseException) -> None:
        """Stop the worker for a denial at its start, or for one that lasts. Any other error is left to the caller."""
        if not isinstance(error, DENIED):
            return
        now = self._clock()
        is_new, self._last = now - self._last > OVER_AFTER, now
        if is_new:
            self._first = now
        if self._first - self._working_since < PROVEN_AFTER or now - self._first > PATIENCE:
            advice = "The ACLs that a worker needs are listed in docs/kafka.md"
            raise UserError(f"Kafka denied access: {error}. {advice}") from None
        if is_new:
            log.warning("Kafka denied access; retrying", reason=str(error), for_seconds=PATIENCE)
