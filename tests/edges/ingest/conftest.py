import asyncio

import aiohttp
import grpc
import pytest
from prometheus_client import CollectorRegistry

from spanwatch.edges.ingest.servers import OtlpServers
from spanwatch.edges.ingest.settings import IngestSettings
from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.rules.loader import load_rules

METHODS = {
    "traces": "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
    "logs": "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
}


class Receivers:
    """Real servers on loopback, an intake that a test can stall or break, and a client for each transport."""

    def __init__(self, **settings):
        self.steps = []
        self.failure = None
        self.flowing = asyncio.Event()
        self.flowing.set()
        self.reached = asyncio.Event()
        self.registry = CollectorRegistry()
        self.reader = SpanReader(load_rules(), whole_answers=True)
        addresses = {"otlp_http_address": "127.0.0.1:0", "otlp_grpc_address": "127.0.0.1:0"}
        self.servers = OtlpServers(IngestSettings(**addresses | settings), lambda: self.reader, self, self.registry)

    async def submit(self, steps):
        self.reached.set()
        await self.flowing.wait()
        if self.failure:
            raise self.failure
        self.steps += steps

    async def post(self, body, path="/v1/traces", headers=None, method="POST", ssl=None, **options):
        """The response, with its body as `data`."""
        headers = {"content-type": "application/x-protobuf"} | (headers or {})
        url = f"{'https' if ssl else 'http'}://{self.servers.http_address}{path}"
        async with aiohttp.request(
            method, url, data=body, headers=headers, **options, **({"ssl": ssl} if ssl else {})
        ) as response:
            response.data = await response.read()
            return response

    async def call(self, body, signal="traces", credentials=None, **options):
        target, direct = str(self.servers.grpc_address), [("grpc.enable_http_proxy", 0)]
        opened = (
            grpc.aio.secure_channel(target, credentials, direct)
            if credentials
            else grpc.aio.insecure_channel(target, direct)
        )
        async with opened as channel:
            return await channel.unary_unary(METHODS[signal])(body, timeout=60, **options)

    async def refused_call(self, *arguments, **options):
        with pytest.raises(grpc.aio.AioRpcError) as raised:
            await self.call(*arguments, **options)
        return raised.value

    def requests(self, transport, result):
        return self.registry.get_sample_value(
            "spanwatch_otlp_requests_total", {"transport": transport, "result": result}
        )

    def in_flight(self):
        return self.registry.get_sample_value("spanwatch_otlp_in_flight_bytes")


@pytest.fixture
async def start():
    started = []

    async def start(**settings):
        started.append(receivers := Receivers(**settings))
        await receivers.servers.start()
        return receivers

    yield start
    for receivers in started:
        await receivers.servers.stop()


@pytest.fixture
async def receivers(start):
    return await start()
