import os
from contextlib import AsyncExitStack

import pytest
from aiohttp import web
from prometheus_client import CollectorRegistry

from spanwatch.edges.notify.dispatcher import Dispatcher
from spanwatch.edges.notify.outbox import Outbox
from spanwatch.edges.notify.settings import NotifySettings
from spanwatch.edges.notify.transport import Transport
from tests.edges.notify import stand_ins
from tests.edges.notify.alerts import NOW
from tests.support.programs import free_port


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """No test may reach a developer's own receivers, or PagerDuty."""
    for name in [name for name in os.environ if name.startswith("SPANWATCH_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("SPANWATCH_PAGERDUTY_URL", f"http://127.0.0.1:{free_port()}/v2/enqueue")


class Clock:
    now = NOW

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def listen(clock):
    async with AsyncExitStack() as stack:

        async def start(kind=stand_ins.StandIn, host="127.0.0.1", port=0, tls=None):
            receiver = kind(clock)
            app = web.Application(client_max_size=1 << 24)
            app.router.add_post("/{path:.*}", receiver.handle)
            runner = web.AppRunner(app, access_log=None)
            await runner.setup()
            await web.TCPSite(runner, host, port, ssl_context=tls).start()
            stack.push_async_callback(runner.cleanup)
            stack.callback(receiver.released.set)
            receiver.port = runner.addresses[0][1]
            receiver.url = f"{'https' if tls else 'http'}://{host}:{receiver.port}{receiver.path}"
            return receiver

        yield start


class Delivery:
    """A dispatcher whose pauses pass on a simulated clock."""

    def __init__(self, clock, **settings):
        self.clock = clock
        self.registry = CollectorRegistry()
        self.settings = NotifySettings(**settings)
        self.dispatcher = Dispatcher(self.settings, self.registry, clock=clock)
        self.outbox = Outbox()
        self.dispatcher.attach(self.outbox)

    def add(self, *events):
        self.outbox.add(events, self.clock())

    async def deliver(self, *events, attempts=500):
        self.add(*events)
        for worker in self.dispatcher.workers:
            async with Transport(self.settings.notify_timeout, worker.member_failed) as transport:
                for _ in range(attempts):
                    pause = await worker.step(transport)
                    await transport.settle()
                    if pause is None:
                        break
                    self.clock.now += pause

    async def wait(self, seconds, step=1):
        """Let time pass, and deliver what becomes due."""
        for _ in range(0, seconds, step):
            self.clock.now += step
            self.dispatcher.review()
            await self.deliver()

    def metric(self, name, **labels):
        return self.registry.get_sample_value(f"spanwatch_{name}", labels)


@pytest.fixture
def delivery(clock):
    return lambda **settings: Delivery(clock, **settings)
