"""A real pydantic-ai agent, the real exporter, the daemon, Alertmanager and Prometheus."""

import itertools
import random
import time

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from pydantic_ai import Agent, ModelRetry
from pydantic_ai.capabilities import Instrumentation
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.instrumented import InstrumentationSettings

from tests.support.alertmanager import alertmanager
from tests.support.daemon import serving
from tests.support.programs import wait_for
from tests.support.prometheus import lint_metrics, scraping


async def scripted_model(messages, _info):
    """Asks for the order until the tool gives it, then answers."""
    if "shipped" in str(messages[-1].parts[0].content):
        return ModelResponse([TextPart("Your order has shipped and arrives on Friday.")])
    return ModelResponse([ToolCallPart("get_order", {"order_id": messages[0].parts[0].content})])


class SupportAgent:
    def __init__(self, otlp_url):
        self.failure_rate = 0.0
        self.runs = self.failures = 0
        self._chance = random.Random(1).random
        self._orders = itertools.count(1000)
        self.provider = TracerProvider(resource=Resource({"service.name": "support"}))
        self.provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{otlp_url}/v1/traces")))
        instrumentation = Instrumentation(InstrumentationSettings(tracer_provider=self.provider))
        self._agent = Agent(FunctionModel(scripted_model), name="orders", retries=50, capabilities=[instrumentation])
        self._agent.tool_plain(self.get_order)

    async def get_order(self, order_id: str) -> dict:
        if self._chance() < self.failure_rate:
            self.failures += 1
            raise ModelRetry("503 Service Unavailable")
        return {"order_id": order_id, "status": "shipped"}

    def work(self, runs):
        for _ in range(runs):
            self._agent.run_sync(f"A{next(self._orders)}")
        self.runs += runs
        self.provider.force_flush()


@pytest.mark.real
def test_a_flaky_tool_fires_and_resolves_in_alertmanager_and_shows_in_prometheus(tmp_path, monkeypatch):
    # The SDK's clock starts yesterday and gains a second at each reading. So the default rules, which want a shift to
    # last minutes, need no waiting, and a busy machine cannot make a tool look slow.
    readings = itertools.count(time.time_ns() - 86400 * 10**9, 10**9)
    monkeypatch.setattr("opentelemetry.sdk.trace.time_ns", lambda: next(readings))
    with (
        alertmanager(tmp_path) as manager,
        serving(tmp_path, alertmanager_urls=manager.url) as daemon,
        scraping(tmp_path, daemon.web_url) as prometheus,
    ):
        agent = SupportAgent(daemon.otlp_url)

        def work_until(condition, what):
            wait_for(lambda: condition() or agent.work(5), what)

        agent.work(120)
        wait_for(lambda: daemon.metric("spanwatch_runs_total") == agent.runs, "the healthy runs")
        assert manager.alerts() == []

        agent.failure_rate = 0.5
        work_until(lambda: manager.notified("firing"), "the alert to fire")
        [alert] = manager.alerts()
        assert (alert["labels"]["agent"], alert["labels"]["detector"]) == ("support", "retry_storm")
        assert "get_order" in " ".join(alert["annotations"].values())
        firing = 'sum(spanwatch_alert_firing{agent="support", detector="retry_storm"})'
        wait_for(lambda: prometheus.value(firing) == 1, "the alert's series")
        assert lint_metrics(daemon.get("/metrics")) == ""

        agent.failure_rate = 0.0
        work_until(lambda: manager.notified("resolved"), "the alert to resolve")
        assert [resolved["labels"] for resolved in manager.notified("resolved")] == [alert["labels"]]
        assert manager.alerts() == []
        runs = 'spanwatch_runs_total{agent="support", task_type="orders"}'
        wait_for(lambda: prometheus.value(runs) == agent.runs and not prometheus.query(firing), "the last scrape")
        assert prometheus.value("spanwatch_retries_total") == agent.failures
        assert prometheus.value("spanwatch_tool_calls_total") == agent.runs + agent.failures
        agent.provider.shutdown()
