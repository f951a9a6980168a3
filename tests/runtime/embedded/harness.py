"""The embedded runtime on clocks that the test moves."""

import asyncio

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from prometheus_client import CollectorRegistry

from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.pipeline.otlp.decode import decode
from spanwatch.rules.loader import load_rules
from spanwatch.runtime.embedded.clock import Clocks
from spanwatch.runtime.embedded.runtime import EmbeddedRuntime
from spanwatch.runtime.embedded.store import Store
from spanwatch.settings import CoreSettings
from spanwatch.tools.demo.agents import FLEET
from spanwatch.tools.demo.simulation import Simulation

START = 1_790_000_000.0
AGENT = FLEET[0]
SETTINGS = CoreSettings.model_construct(grace=2.0, reorder_window=1.0, idle_timeout=60.0)


def as_request(spans):
    return encode_spans(spans).SerializeToString()


def split_root(spans):
    return [span for span in spans if span.parent_id], [span for span in spans if not span.parent_id]


class Harness:
    def __init__(self, folder, max_bytes=2**30):
        self.folder = folder
        self.max_bytes = max_bytes
        self.wall = START
        self.monotonic = 0.0
        self.rules = load_rules()
        self.simulation = Simulation([AGENT])
        self.reader = SpanReader(self.rules)
        self.start()

    def start(self):
        self.store = Store(self.folder, self.max_bytes)
        self.registry = CollectorRegistry()
        clocks = Clocks(lambda: self.wall, lambda: self.monotonic)
        self.runtime = EmbeddedRuntime(self.store, self.rules, SETTINGS, self.registry, clocks)
        self.judge, self.assembler = self.runtime.judges()[0], self.runtime.assemblers()[0]

    def close(self):
        self.runtime.history_file.close()
        self.store.close()

    def crash(self, down_for=0.0):
        """Start again from what has been committed."""
        self.close()
        self.wall += down_for
        self.start()

    def spans(self, runs=1, apart=1.0):
        """Of runs that end by now."""
        spans = [span for age in reversed(range(runs)) for span in self.simulation.round(self.wall - age * apart)]
        return self.reader.read(decode(as_request(spans), "traces", "protobuf"))

    async def complete(self, *requests):
        """Turn the runtime once for these calls, and give what each returned or raised."""
        tasks = [asyncio.ensure_future(request) for request in requests]
        await asyncio.sleep(0)
        await self.runtime.turn()
        return await asyncio.gather(*tasks, return_exceptions=True)

    async def submit(self, spans):
        assert await self.complete(self.runtime.submit(spans)) == [None]

    async def wait(self, seconds):
        for _ in range(int(seconds)):
            self.wall += 1
            self.monotonic += 1
            await self.runtime.turn()

    async def judged(self, spans):
        await self.submit(spans)
        await self.wait(SETTINGS.grace + SETTINGS.reorder_window + 2)

    def total(self, name):
        return sum(getattr(kind.totals, name) for view in self.judge.agents() for kind in view.task_types)

    def metric(self, name):
        return self.registry.get_sample_value(name)
