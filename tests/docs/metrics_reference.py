"""Write the tables of docs/metrics.md from the code: `python -m tests.docs.metrics_reference`."""

import tempfile
from pathlib import Path

from prometheus_client import CollectorRegistry
from prometheus_client.metrics import MetricWrapperBase

from spanwatch.edges.ingest.handler import OtlpHandler
from spanwatch.edges.ingest.settings import IngestSettings
from spanwatch.edges.metrics import catalogue
from spanwatch.edges.metrics.collector import new_registry
from spanwatch.edges.notify.metrics import DeliveryMetrics
from spanwatch.edges.web.server import WebServer
from spanwatch.edges.web.settings import WebSettings
from spanwatch.rules.watch import RuleWatcher
from spanwatch.runtime.history import HistoryKeeper
from spanwatch.runtime.kafka.metrics import KafkaMetrics
from spanwatch.settings import CoreSettings
from tests.runtime.embedded.harness import Harness
from tests.support.programs import ROOT

PAGE = ROOT / "docs" / "metrics.md"
MARK = "<!-- Generated from here on: python -m tests.docs.metrics_reference -->\n"


def registered(registry):
    """Name, type, labels and help. A scrape would not show the labels of a metric that has no series yet."""
    for metric in registry._collector_to_names:
        if isinstance(metric, MetricWrapperBase):
            [family] = metric.describe()
            name = family.name + "_total" if family.type == "counter" else family.name
            yield name, family.type, metric._labelnames, family.documentation


def sections():
    agents, daemon = [], []
    for series in catalogue.CATALOGUE:
        own = tuple(label for label in series.labels if label not in catalogue.AGENT)
        (daemon if own == series.labels else agents).append((series.name, series.type, own, series.help))
    shared, kafka = new_registry("embedded"), CollectorRegistry()
    OtlpHandler(IngestSettings(), None, None, shared)
    RuleWatcher(None, shared)
    DeliveryMetrics(shared)
    WebServer(WebSettings(), None, shared, None)
    KafkaMetrics(kafka)
    with tempfile.TemporaryDirectory() as folder:
        embedded = Harness(Path(folder))
        embedded.store.close()
    HistoryKeeper(None, None, None, CoreSettings(), shared)
    common = list(registered(shared))
    return {
        "Agents": agents,
        "The daemon": [*daemon, *common],
        "Embedded runtime": [row for row in registered(embedded.registry) if row not in common],
        "Kafka runtime": list(registered(kafka)),
    }


def page():
    text = PAGE.read_text().partition(MARK)[0] + MARK
    for title, rows in sections().items():
        text += f"\n## {title}\n\n| Name | Type | Labels | Meaning |\n|---|---|---|---|\n"
        for name, kind, labels, meaning in rows:
            meaning = meaning.replace("__overflow__", "`__overflow__`")
            text += f"| `{name}` | {kind} | {', '.join(f'`{label}`' for label in labels)} | {meaning} |\n"
    return text


if __name__ == "__main__":
    PAGE.write_text(page())
