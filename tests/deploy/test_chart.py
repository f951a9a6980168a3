import json
import re
import tomllib

import pytest

from spanwatch.edges.ingest.settings import IngestSettings
from spanwatch.edges.notify.settings import NotifySettings
from spanwatch.edges.web.settings import WebSettings
from spanwatch.runtime.embedded.settings import EmbeddedSettings
from spanwatch.runtime.kafka.settings import KafkaSettings
from spanwatch.settings import CoreSettings
from tests.deploy.values import EVERYTHING, KAFKA, RULES, pod_of
from tests.support.helm import CHART, helm, load_yaml, render
from tests.support.programs import ROOT

pytestmark = pytest.mark.real

VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
EXAMPLES = {name: load_yaml(CHART / f"examples/{name}.yaml") for name in ("kube-prometheus-stack", "strimzi")}


def daemon_of(objects):
    [deployment] = [each for each in objects.values() if each["kind"] == "Deployment"]
    return pod_of(deployment)["spec"]


def env_of(objects):
    return {each["name"]: each.get("value") for each in daemon_of(objects)["containers"][0]["env"]}


@pytest.fixture(scope="module")
def everything():
    return render(EVERYTHING | KAFKA)


@pytest.mark.parametrize("values", [None, KAFKA, EVERYTHING, EVERYTHING | KAFKA, *EXAMPLES.values()])
def test_the_chart_lints(values):
    done = helm("lint", "--strict", CHART, values=values)
    assert done.returncode == 0, done.stdout + done.stderr


def test_no_values_give_one_daemon_of_this_version_on_a_claim():
    objects = render()
    [container] = daemon_of(objects)["containers"]
    assert objects["Deployment/spanwatch"]["spec"]["replicas"] == 1
    assert "PersistentVolumeClaim/spanwatch" in objects
    assert container["image"] == f"spanwatch:{VERSION}"
    assert container["securityContext"]["readOnlyRootFilesystem"] is True
    assert daemon_of(objects)["enableServiceLinks"] is False
    assert env_of(objects)["SPANWATCH_OTLP_HTTP_ADDRESS"] == "0.0.0.0:4318"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"replicaCount": 2}, "replicaCount above 1 needs kafka.brokers"),
        ({"drill": {"enabled": True}}, "drill.enabled needs web.token.name"),
        ({"rules": {"files": {"team": RULES}, "existingConfigMap": "mine"}}, "not both"),
        ({"prometheusRule": {"enabled": True}}, "needs serviceMonitor.enabled or prometheusRule.selector"),
        ({"extraEnv": [{"name": "SPANWATCH_KAFKA_BROKERS", "value": "kafka:9092"}]}, "set kafka.brokers"),
        ({"kafka": {"broker": ["kafka:9092"]}}, "'broker' not allowed"),
        ({"kafka": {"sasl": {"password": "sesame"}}}, "/kafka/sasl/password"),
        ({"notify": {"traceUrlTemplate": "https://jaeger.example.com"}}, "/notify/traceUrlTemplate"),
    ],
)
def test_values_that_cannot_work_are_refused_with_the_reason(values, message):
    done = helm("template", "spanwatch", CHART, values=values)
    assert done.returncode != 0
    assert message in done.stderr


@pytest.mark.parametrize("brokers", ["a:9092,b:9092", ["a:9092", "b:9092"]])
def test_brokers_alone_give_workers_with_a_budget_and_no_claim(brokers):
    objects = render({"kafka": {"brokers": brokers}})
    assert env_of(objects)["SPANWATCH_KAFKA_BROKERS"] == "a:9092,b:9092"
    assert "PodDisruptionBudget/spanwatch" in objects
    assert "PersistentVolumeClaim/spanwatch" not in objects


def test_every_variable_that_the_chart_sets_is_a_setting():
    kinds = (CoreSettings, IngestSettings, WebSettings, NotifySettings, KafkaSettings, EmbeddedSettings)
    known = {f"SPANWATCH_{name.upper()}" for kind in kinds for name in kind.model_fields}
    secret = {"name": "kafka"}
    tls = {"enabled": True, "ca": secret, "cert": secret, "key": secret}
    sasl = {"mechanism": "PLAIN", "username": "me", "password": secret}
    kafka = {"kafka": KAFKA["kafka"] | {"groupId": "ours", "tls": tls, "sasl": sasl}}
    assert {*env_of(render(EVERYTHING | kafka)), *env_of(render())} - known == {"AUDIT_URL"}


def test_an_extra_variable_replaces_the_charts_own():
    mine = {"name": "SPANWATCH_RULES", "value": "/mine"}
    env = daemon_of(render({"extraEnv": [mine]}))["containers"][0]["env"]
    assert [each for each in env if each["name"] == "SPANWATCH_RULES"] == [mine]


def test_an_existing_claim_and_config_map_are_mounted_and_not_made():
    objects = render({"persistence": {"existingClaim": "disk"}, "rules": {"existingConfigMap": "mine"}})
    volumes = daemon_of(objects)["volumes"]
    assert {"name": "data", "persistentVolumeClaim": {"claimName": "disk"}} in volumes
    assert {"name": "rules", "configMap": {"name": "mine"}} in volumes
    assert not [name for name in objects if name.startswith(("ConfigMap", "PersistentVolumeClaim"))]


def test_a_rule_file_given_as_text_arrives_unchanged():
    pack = ROOT / "rules/default.yaml"
    objects = render(None, f"--set-file=rules.files.team={pack}")
    assert objects["ConfigMap/spanwatch-rules"]["data"] == {"team.yaml": pack.read_text()}


def test_new_receivers_replace_the_pod_since_they_are_read_at_start():
    def template(name):
        return pod_of(render({"notify": {"receivers": [{"name": name}]}})["Deployment/spanwatch"])

    assert template("one") != template("two")


def test_scheduling_values_reach_the_daemon(everything):
    names = "nodeSelector tolerations affinity topologySpreadConstraints priorityClassName imagePullSecrets"
    for name in names.split():
        assert daemon_of(everything)[name] == EVERYTHING[name]


@pytest.mark.parametrize("workload", ["CronJob/spanwatch-drill", "Pod/spanwatch-test"])
def test_short_lived_pods_take_annotations_and_affinity_but_may_share_a_node_with_a_worker(everything, workload):
    pod = pod_of(everything[workload])
    assert EVERYTHING["podAnnotations"].items() <= pod["metadata"]["annotations"].items()
    assert pod["spec"]["affinity"] == {"nodeAffinity": EVERYTHING["affinity"]["nodeAffinity"]}


def test_common_labels_are_on_every_object(everything):
    assert {each["metadata"]["labels"].get("team") for each in everything.values()} == {"platform"}


def test_services_lead_to_the_daemon_and_not_to_the_drill_or_the_test(everything):
    workloads = ("Deployment/spanwatch-worker", "CronJob/spanwatch-drill", "Pod/spanwatch-test")
    ports = {port["name"] for port in daemon_of(everything)["containers"][0]["ports"]}
    for service in (everything["Service/spanwatch"]["spec"], everything["Service/spanwatch-web"]["spec"]):
        wanted = service["selector"].items()
        chosen = [name for name in workloads if wanted <= pod_of(everything[name])["metadata"]["labels"].items()]
        assert chosen == ["Deployment/spanwatch-worker"]
        assert {port["targetPort"] for port in service["ports"]} <= ports


def test_an_empty_list_of_peers_admits_only_the_release_and_not_everyone():
    objects = render({"networkPolicy": {"enabled": True, "otlpFrom": [], "webFrom": []}})
    test_labels = objects["Pod/spanwatch-test"]["metadata"]["labels"]
    for rule in objects["NetworkPolicy/spanwatch"]["spec"]["ingress"]:
        [peer] = rule["from"]
        assert peer["podSelector"]["matchLabels"]["app.kubernetes.io/instance"] == "spanwatch"
        assert peer["podSelector"]["matchLabels"].items() <= test_labels.items()


def test_the_monitor_scrapes_only_the_web_service_with_the_read_token(everything):
    monitor = everything["ServiceMonitor/spanwatch"]["spec"]
    wanted = monitor["selector"]["matchLabels"].items()
    assert [name for name, each in everything.items() if wanted <= each["metadata"]["labels"].items()] == [
        "Service/spanwatch-web"
    ]
    assert monitor["endpoints"][0]["authorization"]["credentials"] == {"name": "tokens", "key": "read"}


def test_every_series_in_the_rules_is_narrowed_to_the_job_that_the_monitor_sets(everything):
    job = everything["ServiceMonitor/spanwatch"]["spec"]["endpoints"][0]["relabelings"][0]["replacement"]
    groups = everything["PrometheusRule/spanwatch"]["spec"]["groups"]
    assert [group["name"] for group in groups] == ["spanwatch-health", "spanwatch-agents"]
    for rule in (rule for group in groups for rule in group["rules"]):
        after_names = re.split(r"\b(?:up|process_\w+|spanwatch[_:][\w:]+)\b", rule["expr"])[1:]
        assert {text.startswith(f'{{job="{job}", namespace="agents"') for text in after_names} == {True}, rule


def test_the_kube_prometheus_stack_example_pushes_alerts_and_does_not_also_pull_them():
    objects = render(EXAMPLES["kube-prometheus-stack"])
    for kind in ("ServiceMonitor", "PrometheusRule"):
        assert objects[f"{kind}/spanwatch"]["metadata"]["labels"]["release"] == "kube-prometheus-stack"
    assert env_of(objects)["SPANWATCH_ALERTMANAGER_URLS"].startswith("dns+http://alertmanager-operated.")
    assert [group["name"] for group in objects["PrometheusRule/spanwatch"]["spec"]["groups"]] == ["spanwatch-health"]


@pytest.mark.parametrize("name", ["agent", "fleet", "health"])
def test_the_sidecar_gets_each_dashboard_whole(everything, name):
    config_map = everything[f"ConfigMap/spanwatch-dashboard-{name}"]
    [text] = config_map["data"].values()
    assert config_map["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert json.loads(text) == json.loads((CHART / f"files/dashboards/{name}.json").read_text())


def test_long_release_names_stay_apart_and_fit_a_cron_job():
    names = [key for last in "ab" for key in render(EVERYTHING, release="r" * 52 + last) if key.startswith("CronJob/")]
    assert len(set(names)) == 2
    assert max(len(name.removeprefix("CronJob/")) for name in names) <= 52
