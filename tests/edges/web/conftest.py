import asyncio
import json
import threading
from functools import partial
from http.client import HTTPConnection
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from prometheus_client import CollectorRegistry

from spanwatch.edges.web.server import WebServer
from spanwatch.edges.web.settings import WebSettings
from spanwatch.pipeline.extract.unread import Arrivals
from spanwatch.rules.loader import load_rules
from tests.edges.web.browser import chromium
from tests.edges.web.fleet import NOW, CannedRuntime


class Port:
    """A real web server on loopback. It has a thread of its own, so that tests can use blocking clients."""

    def __init__(self, runtime, rules, settings):
        self.now = NOW
        self.arrivals = Arrivals("http", "0.0.0.0", 14318, 0, [])
        self.registry = CollectorRegistry()
        self.server = WebServer(
            WebSettings(**{"web_address": "127.0.0.1:0"} | settings),
            runtime,
            self.registry,
            lambda: rules,
            lambda trace_id: f"https://traces.example/{trace_id}",
            lambda: self.now,
            arrivals=lambda: self.arrivals,
        )

    @property
    def url(self):
        return f"http://{self.server.address}"

    def call(self, method, path, body=None, headers=None, source="127.0.0.1"):
        if isinstance(body, dict):
            body, headers = json.dumps(body), {"Content-Type": "application/json"} | (headers or {})
        connection = HTTPConnection(*self.server.address, timeout=30, source_address=(source, 0))
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            data = response.read()
        finally:
            connection.close()
        parsed = json.loads(data) if data and "application/json" in response.headers["Content-Type"] else None
        text = data.decode(errors="replace")
        return SimpleNamespace(status=response.status, headers=response.headers, data=data, text=text, json=parsed)

    def get(self, path, headers=None):
        return self.call("GET", path, headers=headers)

    def post(self, path, body, headers=None):
        return self.call("POST", path, body, headers)


@pytest.fixture(scope="session")
def default_rules():
    return load_rules()


@pytest.fixture
def runtime():
    return CannedRuntime()


@pytest.fixture
def serve(runtime, default_rules):
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    ports = []

    def start(rules=default_rules, **settings):
        ports.append(Port(runtime, rules, settings))
        asyncio.run_coroutine_threadsafe(ports[-1].server.start(), loop).result()
        return ports[-1]

    try:
        yield start
        for port in ports:
            asyncio.run_coroutine_threadsafe(port.server.stop(), loop).result()
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 1280, "height": 720})
    page.set_default_timeout(20_000)
    yield page
    page.close()


@pytest.fixture
def other_site(tmp_path):
    """Another origin on loopback, which serves the files in `tmp_path`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as site:
        threading.Thread(target=site.serve_forever, args=[0.01]).start()
        yield f"http://localhost:{site.server_port}/"
        site.shutdown()


@pytest.fixture
def port(serve):
    return serve()
