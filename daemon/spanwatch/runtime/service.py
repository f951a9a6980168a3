"""Start the parts of the daemon in order, and stop them in reverse."""

from __future__ import annotations

import asyncio
import gc
import signal
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, closing
from importlib.metadata import version
from typing import Any

import structlog
from prometheus_client import CollectorRegistry

from spanwatch.edges.ingest.servers import OtlpServers
from spanwatch.edges.ingest.settings import IngestSettings
from spanwatch.edges.metrics.caps import MetricsSettings
from spanwatch.edges.metrics.collector import PipelineCollector, new_registry
from spanwatch.edges.notify.dispatcher import Dispatcher
from spanwatch.edges.notify.links import Links
from spanwatch.edges.notify.settings import NotifySettings
from spanwatch.edges.web.server import WebServer
from spanwatch.edges.web.settings import WebSettings
from spanwatch.interfaces import Runtime
from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.rules.model import RuleSet
from spanwatch.rules.watch import RuleWatcher
from spanwatch.runtime.coverage_log import CoverageLog
from spanwatch.runtime.embedded.runtime import EmbeddedRuntime
from spanwatch.runtime.embedded.settings import EmbeddedSettings
from spanwatch.runtime.embedded.store import Store
from spanwatch.runtime.history import HistoryKeeper
from spanwatch.runtime.warm_up import keep_warming_up
from spanwatch.runtime.wiring import uses_kafka
from spanwatch.settings import CoreSettings, load_settings

_OBSERVE_SECONDS = 1.0

log = structlog.get_logger()


class Service:
    """The daemon. It reads its settings before anything slow starts, so that a mistake is reported at once."""

    def __init__(self) -> None:
        self._core = load_settings(CoreSettings)
        self._ingest = load_settings(IngestSettings)
        self._web = load_settings(WebSettings)
        self._metrics = load_settings(MetricsSettings)
        self._kind = "kafka" if uses_kafka() else "embedded"
        self._registry: CollectorRegistry = new_registry(self._kind)
        self._watcher = RuleWatcher(self._core.rules, self._registry)
        notify = load_settings(NotifySettings)
        self._external_url = notify.external_url
        self._links = Links.of(notify, self._web.web_address)
        self._dispatcher = Dispatcher(notify, self._registry, self._web.web_address)
        self._reader = SpanReader(self._watcher.rules, excerpts=self._core.excerpts, on_advice=log.warning)
        self._stop = asyncio.Event()

    async def run(self) -> None:
        """Serve until SIGTERM or SIGINT, or until a part fails."""
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stop.set)
        async with AsyncExitStack() as stack:
            runtime, history = self._open_runtime(stack)
            self._warm_up()
            collector = PipelineCollector(runtime, lambda: self._reader, self._metrics, self._links.alert_page)
            otlp = OtlpServers(self._ingest, lambda: self._reader, runtime, self._registry)
            web = WebServer(
                self._web,
                runtime,
                self._registry,
                lambda: self._watcher.rules,
                self._links.trace,
                scrape=collector.scrape,
                external_url=self._external_url,
                arrivals=otlp.arrivals,
                core=self._core,
            )
            # The web port opens last, as /readyz promises that spans are taken, and closes last, for probes.
            stack.push_async_callback(web.stop)
            await self._dispatcher.start()
            stack.push_async_callback(self._dispatcher.stop)
            self._start(stack, runtime.run(), runtime.stop)
            self._start(stack, self._watcher.run(lambda rules: self._set_rules(runtime, rules)))
            self._start(stack, _observe(collector))
            self._start(stack, history.run())
            self._start(stack, keep_warming_up(runtime))
            await otlp.start()
            stack.push_async_callback(otlp.stop)
            self._start(stack, CoverageLog(self._reader.unread, runtime.judges, otlp.arrivals().otlp_url()).run())
            await web.start()

            log.info(
                "spanwatch started",
                version=version("spanwatch"),
                runtime=self._kind,
                rules=len(self._watcher.rules.enabled),
                status_page=f"http://{web.address}/",
            )
            await self._stop.wait()
            log.info("draining")
        log.info("spanwatch stopped")

    def _open_runtime(self, stack: AsyncExitStack) -> tuple[Runtime, HistoryKeeper]:
        rules = self._watcher.rules
        if self._kind == "kafka":
            from spanwatch.runtime.kafka.runtime import KafkaRuntime

            worker = KafkaRuntime(rules, self._core, self._dispatcher, self._registry, lambda: self._reader)
            stack.push_async_callback(worker.history_topic.close)
            return worker, worker.history
        settings = load_settings(EmbeddedSettings)
        store = stack.enter_context(closing(Store(settings.data_dir, settings.max_state_size)))
        runtime = EmbeddedRuntime(store, rules, self._core, self._registry)
        stack.callback(runtime.history_file.close)
        self._dispatcher.attach(runtime.outbox)
        # This runs after the dispatcher has drained, so that what it delivered is not repeated.
        stack.push_async_callback(runtime.checkpoint)
        return runtime, runtime.history

    def _warm_up(self) -> None:
        self._reader.warm()
        # spaCy leaves many objects that never die.
        gc.collect()
        gc.freeze()

    def _set_rules(self, runtime: Runtime, rules: RuleSet) -> None:
        self._reader.set_rules(rules)
        runtime.set_rules(rules)

    def _start(
        self, stack: AsyncExitStack, work: Coroutine[Any, Any, None], stop: Callable[[], None] | None = None
    ) -> None:
        """Run a task whose end or error ends the daemon. At shutdown it is told to `stop`, or else cancelled."""
        task = asyncio.create_task(work)
        task.add_done_callback(lambda _: self._stop.set())

        async def finish() -> None:
            (stop or task.cancel)()
            await asyncio.wait([task])
            if not task.cancelled():
                task.result()

        stack.push_async_callback(finish)


async def _observe(collector: PipelineCollector) -> None:
    while True:
        await asyncio.sleep(_OBSERVE_SECONDS)
        collector.observe()
