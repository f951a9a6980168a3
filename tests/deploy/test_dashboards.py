"""Every query of every dashboard, against a Prometheus that scrapes the demo.

The fleet goes through a Collector with the exporters of both shipped configs: to Kafka and two workers, as in the
Compose stack, and to an embedded daemon. So both runtimes see the same runs.
"""

import json
import math
import re
import subprocess
import time
from contextlib import ExitStack
from urllib.parse import urlencode

import pytest

from tests.deploy.stack import DASHBOARDS, collector_config, panels, queries, through_kafka
from tests.support.alertmanager import alertmanager
from tests.support.collector import collecting
from tests.support.daemon import SPANWATCH, Daemon, fetch
from tests.support.helm import CHART, load_yaml
from tests.support.kafka import unique_name
from tests.support.programs import ROOT, running, wait_for
from tests.support.prometheus import scraping

pytestmark = [pytest.mark.kafka, pytest.mark.timeout(600)]

RULE_FILES = sorted(CHART.glob("files/prometheus/*.yaml"))
AGENTS, FAULTS = 6, 5
# No agent of the demo has everything.
AGENT_FOR = {"Blind rules": "faq-agent", "Models without a price": "faq-agent", "Deploys": "helpdesk-agent"}
USUAL_AGENT = "research-agent"


class Stack:
    def __init__(self, prometheus, embedded, workers):
        self.prometheus, self.embedded, self.workers = prometheus, embedded, workers

    def fill(self, dashboard, text, **chosen):
        """As Grafana does with the variables at their defaults, and All as it is defined."""
        values = {"__rate_interval": "10m", "__range": "3h"}
        for variable in dashboard["templating"]["list"]:
            if variable["type"] == "custom":
                values[variable["name"]] = variable["current"]["value"]
            elif variable["type"] == "query" and variable["includeAll"]:
                values[variable["name"]] = variable["allValue"] or "|".join(self.options(dashboard, variable))
        return re.sub(r"\$(\w+)", lambda found: (chosen | values)[found[1]], text)

    def options(self, dashboard, variable):
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        series = self.fill(dashboard, series, agent=USUAL_AGENT) if "$" in series else series
        found = self.prometheus.query(series)
        assert found, series
        return sorted({each["metric"].get(label, "") for each in found})

    def history(self, expression):
        """The series of the last minute that have a number; 0/0 is no data."""
        now = time.time()
        parameters = urlencode({"query": expression, "start": now - 60, "end": now, "step": 5})
        status, _, body = fetch(f"{self.prometheus.url}/api/v1/query_range?{parameters}")
        assert status == 200, (expression, body)
        found = json.loads(body)["data"]["result"]
        return [each for each in found if any(math.isfinite(float(value)) for _, value in each["values"])]

    def stat(self, title, daemons):
        """A figure of the fleet's dashboard, as if only these were scraped."""
        [query] = [target["expr"] for name, target in queries(DASHBOARDS["fleet"]) if name == title]
        instances = "|".join(daemon.web_url.removeprefix("http://") for daemon in daemons)
        query = query.replace('job=~"$job"', f'instance=~"{instances}"')
        return self.prometheus.value(self.fill(DASHBOARDS["fleet"], query))


def to_both(broker, topic, embedded):
    config = through_kafka(broker, topic)
    direct = collector_config("direct", DAEMON_URL=embedded.otlp_url)
    config["exporters"]["otlp_http/spanwatch"] = direct["exporters"]["otlp_http/spanwatch"]
    config["service"]["pipelines"]["traces/backend"]["exporters"] = ["otlp_http/spanwatch"]
    return config


@pytest.fixture(scope="module")
def stack(tmp_path_factory, broker):
    folder, prefix, topic = tmp_path_factory.mktemp("stack"), unique_name(), unique_name()
    with ExitStack() as parts:
        shared = {"alertmanager_urls": parts.enter_context(alertmanager(folder)).url, "grace": 3, "reorder_window": 1}
        shared["rules"] = ROOT / "deploy/compose/rules"
        kafka = {"brokers": broker.address, "topic_prefix": prefix, "span_topics": topic, "partitions": 4}
        kafka = {f"kafka_{name}": value for name, value in kafka.items()}
        embedded = Daemon(folder / "embedded", **shared)
        workers = [Daemon(folder / name, **shared, **kafka) for name in "ab"]
        config = to_both(broker, topic, embedded)
        daemons = [parts.enter_context(daemon.running(ready=False)) for daemon in (embedded, *workers)]
        prometheus = parts.enter_context(scraping(folder, *(each.web_url for each in daemons), rule_files=RULE_FILES))
        for daemon in daemons:
            daemon.wait_until_ready()
        wait_for(lambda: all(each.metric("spanwatch_kafka_partitions", state="active") for each in workers), "shares")
        url, _ = parts.enter_context(collecting(folder, config))
        parts.enter_context(running([*SPANWATCH, "demo", "--endpoint", url], folder / "demo.log"))
        alerts = 'count(count by (instance, agent) (spanwatch_alert_firing{severity!="info"}))'
        wait_for(lambda: time.sleep(0.5) or prometheus.value(alerts) == 2 * FAULTS, "each fault in both runtimes", 240)
        yield Stack(prometheus, embedded, workers)


@pytest.fixture(scope="module")
def drilled(stack):
    command = [*SPANWATCH, "drill", "--send", "--fault=alias-change", "--hold=0s"]
    done = subprocess.run(command, env=stack.embedded.env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_two_workers_together_show_what_one_daemon_shows(stack):
    for daemons in ([stack.embedded], stack.workers):
        assert (stack.stat("Agents", daemons), stack.stat("Paging alerts", daemons)) == (AGENTS, FAULTS)


def test_the_pull_rule_raises_each_fault_without_naming_a_worker(stack):
    def raised():
        found = stack.prometheus.query('ALERTS{alertname="SpanwatchAgentAlert", severity="warning"}')
        return sorted(each["metric"]["agent"] for each in found)

    faulty = [f"{name}-agent" for name in ("billing", "helpdesk", "research", "support", "travel")]
    wait_for(lambda: sorted(set(raised())) == faulty, "Prometheus to evaluate the rule", 20)
    assert not stack.prometheus.query('ALERTS{alertname="SpanwatchAgentAlert", instance!=""}')


def test_the_table_of_firing_alerts_names_each_cause_and_links_to_its_page(stack):
    [query] = [target["expr"] for name, target in queries(DASHBOARDS["fleet"]) if name == "Firing alerts"]
    rows = [each["metric"] for each in stack.prometheus.query(stack.fill(DASHBOARDS["fleet"], query))]
    billing = [row for row in rows if row["agent"] == "billing-agent" and row["severity"] != "info"]
    assert len(billing) == 2
    for row in billing:
        assert row["cause"].startswith("retry_storm: get_usage")
        status, _, page = fetch(row["url"])
        assert (status, b"billing-agent" in page) == (200, True)


@pytest.mark.parametrize("name", ["agent", "fleet", "health"])
def test_every_query_gets_data_with_the_labels_of_its_legend(stack, drilled, name):
    dashboard = DASHBOARDS[name]
    assert len(panels(dashboard)) > 10
    for title, target in queries(dashboard):
        query = stack.fill(dashboard, target["expr"], agent=AGENT_FOR.get(title, USUAL_AGENT))
        series = wait_for(lambda query=query: stack.history(query), f"data for {title}: {query}", 30)
        shown = " ".join(target.get(key, "") for key in ("legendFormat", "titleFormat", "textFormat"))
        # The demo's agents have no service namespace.
        assert set(re.findall(r"{{(\w+)}}", shown)) - {"service_namespace"} <= series[0]["metric"].keys(), title


@pytest.mark.parametrize("name", ["agent", "fleet", "health"])
def test_every_variable_has_options(stack, name):
    for variable in DASHBOARDS[name]["templating"]["list"]:
        if variable["type"] == "query" and variable["name"] != "service_namespace":
            assert any(stack.options(DASHBOARDS[name], variable)), variable["name"]


def test_every_series_and_event_that_a_rule_names_is_exported(stack, drilled):
    rules = [rule for file in RULE_FILES for group in load_yaml(file)["groups"] for rule in group["rules"]]
    text = " ".join(rule["expr"] for rule in rules)
    events = {event for listed in re.findall(r'event=~?"([^"]+)"', text) for event in listed.split("|")}
    wanted = {*re.findall(r"spanwatch_\w+", text), *(f'{{event="{event}"}}' for event in events)}
    wait_for(lambda: stack.prometheus.query("spanwatch_drill_last_passed_timestamp_seconds"), "the drill's series")
    assert [each for each in sorted(wanted) if not stack.prometheus.query(each)] == []
