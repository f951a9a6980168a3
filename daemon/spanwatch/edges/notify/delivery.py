"""Work through one receiver's queues, at the pace that it allows."""

from __future__ import annotations

import random
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping

import structlog

from spanwatch.edges.notify.entry import Entry
from spanwatch.edges.notify.metrics import DeliveryMetrics
from spanwatch.edges.notify.notifier import Repeater
from spanwatch.edges.notify.outbox import Outbox
from spanwatch.edges.notify.receivers import Receiver
from spanwatch.edges.notify.transport import DeliveryError, Transport
from spanwatch.errors import UserError

FIRST_BACKOFF = 1.0
MAX_BACKOFF = 60.0
TRIES_BEFORE_POSTPONING = 3

log = structlog.get_logger()

Attached = Mapping[Outbox, Callable[[], bool]]
"""Each outbox, with a test of whether this process may deliver from it just now."""


class DeliveryWorker:
    """The sender for one receiver. It never sleeps; `step` returns the pause that its caller should make."""

    def __init__(
        self, receiver: Receiver, outboxes: Attached, metrics: DeliveryMetrics, clock: Callable[[], float]
    ) -> None:
        self.receiver = receiver
        self.consecutive_failures = 0
        self.cut_off = False
        self._outboxes = outboxes
        self._metrics = metrics
        self._clock = clock
        self._repeated_at: float | None = None
        name = receiver.name
        for metric in (metrics.sent, metrics.failures, metrics.delay):
            metric.labels(name)
        for reason in ("rejected", "overflow"):
            metrics.dropped.labels(name, reason)
        metrics.pending.labels(name).set_function(lambda: sum(outbox.waiting(name) for outbox in outboxes))
        metrics.oldest.labels(name).set_function(self._longest_wait)

    def repeat_soon(self) -> None:
        self._repeated_at = None

    def member_failed(self, reason: str) -> None:
        self._metrics.failures.labels(self.receiver.name).inc()
        log.warning("a member of the receiver's cluster failed", receiver=self.receiver.name, reason=reason)

    def next(self) -> tuple[Outbox, Entry] | None:
        heads = self._heads(self._allowed())
        if heads and self.consecutive_failures >= TRIES_BEFORE_POSTPONING:
            # One outbox's undeliverable alert must not hold back the others.
            return heads[self.consecutive_failures % len(heads)]
        return min(heads, key=lambda head: head[1].queued_at, default=None)

    async def step(self, transport: Transport) -> float | None:
        """Make one attempt and return the seconds to wait before the next, or None if there was nothing to do."""
        notifier, now = self.receiver.notifier, self._clock()
        if head := self.next():
            return await self._deliver(*head, transport, now)
        # Repeats wait for empty queues, so that an older transition cannot follow the repeat of a newer one.
        if not isinstance(notifier, Repeater):
            return None
        if self._repeated_at is not None and 0 <= now - self._repeated_at < notifier.resend_interval:
            return None
        self._repeated_at = now
        if self.cut_off:
            # A worker that was restarted during an outage cannot read which alerts it had.
            await self._attempt(notifier.adopt(transport, now))
        entries = [entry for entry in self._to_repeat() if self.receiver.wants(entry.event.alert)]
        if not entries:
            return None
        error = await self._attempt(notifier.repeat(entries, transport, now))
        if error and error.retry:
            self.repeat_soon()
        return self._pause_after(error)

    async def _deliver(self, outbox: Outbox, entry: Entry, transport: Transport, now: float) -> float:
        name, notifier = self.receiver.name, self.receiver.notifier
        error = await self._attempt(notifier.send(entry, transport, now))
        if error is None:
            self._metrics.delay.labels(name).observe(max(0.0, self._clock() - outbox.due_at(name, entry)))
            seconds = await notifier.time_to_page(transport, now) if entry.event.status == "firing" else 0.0
            outbox.remove(name, entry, up_until=self._clock() + seconds if seconds else None)
            self._metrics.sent.labels(name).inc()
        elif not error.retry:
            outbox.remove(name, entry)
            self._metrics.dropped.labels(name, "rejected").inc()
        elif error.status == 500 and self.consecutive_failures >= TRIES_BEFORE_POSTPONING:
            # The receiver is up, so it may be this one message that breaks it.
            outbox.postpone(name, entry)
        return self._pause_after(error)

    async def _attempt(self, sending: Awaitable[None]) -> DeliveryError | None:
        try:
            await sending
        except DeliveryError as error:
            failure = error
        except UserError as error:
            failure = DeliveryError(str(error), retry=True)
        except Exception as error:
            # A fault in one message must not end delivery. Its text could hold a secret.
            failure = DeliveryError(f"the message could not be made ({type(error).__name__})", retry=False)
        else:
            self.consecutive_failures = 0
            return None
        self.consecutive_failures = self.consecutive_failures + 1 if failure.retry else 0
        self._metrics.failures.labels(self.receiver.name).inc()
        if failure.retry:
            log.warning("notification failed, will retry", receiver=self.receiver.name, reason=str(failure))
        else:
            log.error("notification rejected", receiver=self.receiver.name, reason=str(failure))
        return failure

    def _pause_after(self, error: DeliveryError | None) -> float:
        spacing = self.receiver.notifier.spacing
        if error is None or not error.retry:
            return spacing
        backoff = min(FIRST_BACKOFF * 2.0 ** min(self.consecutive_failures - 1, 16), MAX_BACKOFF)
        # The jitter keeps processes that failed together from returning together.
        return max(spacing, error.retry_after, backoff * random.uniform(0.8, 1.0))

    def _allowed(self) -> list[Outbox]:
        return [outbox for outbox, allowed in self._outboxes.items() if allowed()]

    def _to_repeat(self) -> Iterator[Entry]:
        name = self.receiver.name
        for outbox, allowed in self._outboxes.items():
            if allowed():
                yield from outbox.current(name)
            elif self.cut_off:
                # A resolve is never repeated, since it could end a newer alert of the outbox's next owner.
                yield from (entry for entry in outbox.current(name) if entry.event.status != "resolved")

    def _longest_wait(self) -> float:
        due = (outbox.due_at(self.receiver.name, entry) for outbox, entry in self._heads(self._outboxes))
        return max([0.0, *(self._clock() - at for at in due)])

    def _heads(self, outboxes: Iterable[Outbox]) -> list[tuple[Outbox, Entry]]:
        return [(outbox, entry) for outbox in outboxes if (entry := outbox.head(self.receiver.name, self._clock()))]
