"""Deliver what the attached outboxes hold. Each receiver has its own task, so none waits for another."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import structlog
from prometheus_client import CollectorRegistry

from spanwatch.edges.notify.delivery import DeliveryWorker
from spanwatch.edges.notify.links import Links
from spanwatch.edges.notify.message import line
from spanwatch.edges.notify.metrics import DeliveryMetrics
from spanwatch.edges.notify.outbox import Outbox, Routes
from spanwatch.edges.notify.receivers import load_receivers
from spanwatch.edges.notify.settings import NotifySettings
from spanwatch.edges.notify.transport import Transport
from spanwatch.formatting import rfc3339
from spanwatch.pipeline.alerts.model import Alert, AlertEvent
from spanwatch.settings import HostPort

IDLE_SECONDS = 1.0
REVIEW_EVERY = 1.0
DRAIN_SECONDS = 2.0

log = structlog.get_logger()


class Dispatcher:
    """The router from outboxes to receivers. It and its outboxes must be used from the event loop's thread."""

    def __init__(
        self,
        settings: NotifySettings,
        registry: CollectorRegistry,
        web_address: HostPort | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.receivers = load_receivers(settings, Links.of(settings, web_address))
        self._settings = settings
        self._clock = clock
        self._metrics = DeliveryMetrics(registry)
        self._outboxes: dict[Outbox, Callable[[], bool]] = {}
        self.workers = [DeliveryWorker(receiver, self._outboxes, self._metrics, clock) for receiver in self.receivers]
        self._wakeups = [asyncio.Event() for _ in self.workers]
        self._tasks: list[asyncio.Task[None]] = []

    def attach(self, outbox: Outbox, allowed: Callable[[], bool] = lambda: True) -> None:
        """`allowed` is asked before each request, since a process that was frozen may have lost its partitions."""
        self._outboxes[outbox] = allowed
        outbox.limit = self._settings.outbox_limit
        pagers = [receiver for receiver in self.receivers if receiver.notifier.is_pager]
        acknowledging = [pager.name for pager in pagers if pager.notifier.takes_acknowledgements]
        outbox.routes = Routes(self._receivers_of, [pager.name for pager in pagers], acknowledging)
        outbox.on_add = partial(self._route, outbox)
        for worker in self.workers:
            worker.repeat_soon()
        self._route(outbox)
        self.review()

    def review(self) -> None:
        """Do what the passing of time calls for in each outbox."""
        for outbox, allowed in self._outboxes.items():
            if allowed():
                outbox.review(self._clock())
            outbox.expire(self._clock(), [receiver.name for receiver in self.receivers])
            self._count_dropped(outbox)

    def detach(self, outbox: Outbox) -> None:
        """Nothing is resolved: the outbox's next owner carries on."""
        self._outboxes.pop(outbox, None)
        outbox.on_add = None

    def keep_firing(self, cut_off: bool) -> None:
        """While this process is cut off from Kafka, repeat its firing alerts anyway, so that they do not expire."""
        for worker in self.workers:
            worker.cut_off = cut_off

    async def start(self) -> None:
        log.info("delivering alerts", receivers=[receiver.name for receiver in self.receivers])
        self._tasks = [asyncio.create_task(self._run(*pair)) for pair in zip(self.workers, self._wakeups, strict=True)]
        self._tasks.append(asyncio.create_task(self._keep_reviewing()))

    async def stop(self) -> None:
        """Receivers that answer get a moment to finish; the rest stays in the outboxes."""
        for _ in range(int(DRAIN_SECONDS / 0.02)):
            if not self._tasks or not any(worker.next() and not worker.consecutive_failures for worker in self.workers):
                break
            await asyncio.sleep(0.02)
        tasks, self._tasks = self._tasks, []
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _route(self, outbox: Outbox) -> None:
        for event in outbox.route():
            _log_transition(event)
        self._count_dropped(outbox)
        for wakeup in self._wakeups:
            wakeup.set()

    def _receivers_of(self, alert: Alert) -> list[str]:
        return [receiver.name for receiver in self.receivers if receiver.wants(alert)]

    def _count_dropped(self, outbox: Outbox) -> None:
        for (receiver, reason), count in outbox.dropped.items():
            self._metrics.dropped.labels(receiver, reason).inc(count)
            log.error("notifications dropped", receiver=receiver, reason=reason, count=count)
        outbox.dropped.clear()

    async def _run(self, worker: DeliveryWorker, wakeup: asyncio.Event) -> None:
        async with Transport(self._settings.notify_timeout, worker.member_failed) as transport:
            while True:
                wakeup.clear()
                if (pause := await worker.step(transport)) is not None:
                    await asyncio.sleep(pause)
                    continue
                with suppress(TimeoutError):
                    async with asyncio.timeout(IDLE_SECONDS):
                        await wakeup.wait()

    async def _keep_reviewing(self) -> None:
        while True:
            await asyncio.sleep(REVIEW_EVERY)
            self.review()


def _log_transition(event: AlertEvent) -> None:
    alert = event.alert
    optional = {"shadow": alert.shadow, "drill": alert.drill and line(alert.drill), "resolution": alert.resolution}
    optional |= {"muted": alert.muted, "acknowledged": alert.acknowledged}
    pages = event.status == "firing" and alert.severity != "info" and not alert.shadow and not alert.muted
    (log.warning if pages else log.info)(
        f"alert {event.status}",
        id=alert.id,
        rule=alert.rule,
        detectors=list(alert.detectors),
        severity=alert.severity,
        agent=line(alert.agent.name),
        environment=line(alert.agent.environment),
        service_namespace=line(alert.agent.namespace),
        summary=line(alert.summary, 3000),
        at=rfc3339(event.at),
        trace_ids=list(alert.trace_ids),
        **{name: value for name, value in optional.items() if value},
    )
