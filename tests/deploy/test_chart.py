import json
import re
import shutil
import tomllib

import pytest

from spanwatch.edges.ingest.settings import IngestSettings
from spanwatch.edges.notify.settings import NotifySettings
from spanwatch.edges.web.settings import WebSettings
from spanwatch.runtime.embedded.settings import EmbeddedSettings
from spanwatch.runtime.kafka.settings import KafkaSettings
from spanwatch.settings import CoreSettings
from tests.deploy.values import AUTOSCALED, EVERYTHING, KAFKA, ROUTED, RULES, pod_of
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
    return render(EVERYTHING | KAFKA | AUTOSCALED | ROUTED)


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
        (AUTOSCALED, "autoscaling.enabled needs kafka.brokers"),
        (KAFKA | {"autoscaling": {"enabled": True, "minReplicas": 7}}, "is above autoscaling.maxReplicas"),
        ({"ingress": {"enabled": True}}, "needs ingress.host"),
        ({"ingress": {"host": "https://agents.example.com"}}, "/ingress/host"),
        ({"httpRoute": {"enabled": True}}, "needs httpRoute.parentRefs"),
        ({"otlp": {"tls": {"key": {"name": "tls"}}}}, "needs otlp.tls.cert.name"),
        ({"notify": {"alertmanager": {"username": "me"}}}, "set username with password.name"),
        ({"notify": EVERYTHING["notify"]}, "the receiver audit names the variable AUDIT_URL, which is not in extraEnv"),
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
    login = {"notify": {"alertmanager": {"username": "me", "password": secret}}}
    assert {*env_of(render(EVERYTHING | kafka)), *env_of(render(login))} - known == {"AUDIT_URL"}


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
    workloads = ("Deployment/spanwatch-worker", "CronJob/spanwatch-drill", "Pod/spanwatch-test", "Job/spanwatch-check")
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


@pytest.mark.parametrize(
    ("values", "link"),
    [
        ({"ingress": {"enabled": True, "host": "a.test"}}, "http://a.test"),
        ({"ingress": {"enabled": True, "host": "a.test", "tls": {"enabled": True}}}, "https://a.test"),
        (ROUTED, "https://b.test"),
        (ROUTED | {"notify": {"externalUrl": "https://c.test:8443"}}, "https://c.test:8443"),
    ],
)
def test_links_in_notifications_lead_to_the_route(values, link):
    assert env_of(render(values))["SPANWATCH_EXTERNAL_URL"] == link


def test_both_routes_lead_to_the_web_service(everything):
    [port] = everything["Service/spanwatch-web"]["spec"]["ports"]
    [path] = everything["Ingress/spanwatch-web"]["spec"]["rules"][0]["http"]["paths"]
    assert path["backend"]["service"] == {"name": "spanwatch-web", "port": {"name": port["name"]}}
    [rule] = everything["HTTPRoute/spanwatch-web"]["spec"]["rules"]
    assert rule["backendRefs"] == [{"name": "spanwatch-web", "port": port["port"]}]


def test_the_autoscaler_alone_sets_the_number_of_workers(everything):
    target = everything["HorizontalPodAutoscaler/spanwatch-worker"]["spec"]["scaleTargetRef"]
    assert "replicas" not in everything[f"{target['kind']}/{target['name']}"]["spec"]


def test_relabelings_follow_the_charts_own_and_labels_go_on_the_health_alerts_alone(everything):
    [endpoint] = everything["ServiceMonitor/spanwatch"]["spec"]["endpoints"]
    assert endpoint["relabelings"][1:] == EVERYTHING["serviceMonitor"]["relabelings"]
    assert endpoint["metricRelabelings"] == EVERYTHING["serviceMonitor"]["metricRelabelings"]
    health, agents = everything["PrometheusRule/spanwatch"]["spec"]["groups"]
    assert {rule["labels"]["owner"] for rule in health["rules"]} == {"sre"}
    assert {rule["labels"]["severity"] for rule in health["rules"]} == {"info", "warning", "critical"}
    assert "sre" not in json.dumps(agents)


def test_extra_containers_join_the_daemon_and_no_pod_that_must_end(everything):
    assert daemon_of(everything)["containers"][1:] == EVERYTHING["extraContainers"]
    assert daemon_of(everything)["initContainers"] == EVERYTHING["extraInitContainers"]
    for name in ("CronJob/spanwatch-drill", "Pod/spanwatch-test", "Job/spanwatch-check"):
        assert len(pod_of(everything[name])["spec"]["containers"]) == 1


def test_an_extra_object_is_a_template_only_when_it_is_text():
    plain = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "plain"}, "data": {"a": "{{ $labels.b }}"}}
    text = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: {{ .Release.Name }}-more"
    objects = render({"extraObjects": [plain, text]})
    assert (objects["ConfigMap/plain"], "Secret/spanwatch-more" in objects) == (plain, True)


def test_the_check_waits_for_nothing_but_what_its_hook_makes_first():
    claim = {"name": "models", "persistentVolumeClaim": {"claimName": "models"}}
    objects = render(EVERYTHING | {"extraVolumes": [claim, *EVERYTHING["extraVolumes"]]})
    first = {name for name, each in objects.items() if "helm.sh/hook-weight" in each["metadata"].get("annotations", ())}
    kinds = {"configMap": "ConfigMap", "secret": "Secret", "persistentVolumeClaim": "Claim"}

    def needs(value):
        for key, inner in enumerate(value) if isinstance(value, list) else value.items():
            if (kind := kinds.get(str(key).removesuffix("Ref").removesuffix("Key"))) and not inner.get("optional"):
                yield f"{kind}/{inner.get('name')}"
            elif isinstance(inner, dict | list):
                yield from needs(inner)

    check = pod_of(objects["Job/spanwatch-check"])["spec"]
    assert {*needs(check), f"ServiceAccount/{check['serviceAccountName']}"} == first
    assert {"Secret/slack", "Secret/audit", "Secret/more", "ConfigMap/ca"} <= set(needs(daemon_of(objects)))


@pytest.mark.parametrize("values", [{"check": {"enabled": False}}, {"image": {"tag": "0.1.0"}}])
def test_the_check_is_left_out_on_request_and_for_an_image_that_lacks_it(values):
    assert not [name for name in render(values) if "-check" in name]


def test_the_values_of_the_first_release_give_what_todays_defaults_give(tmp_path, everything):
    """With `--reuse-values`, Helm puts the installed chart's values in place of values.yaml."""
    chart = shutil.copytree(CHART, tmp_path / "spanwatch")
    shutil.copy(ROOT / "tests/fixtures/chart-values-0.1.0.yaml", chart / "values.yaml")
    assert render(chart=chart) == render()
    assert render(EVERYTHING | KAFKA | AUTOSCALED | ROUTED, chart=chart) == everything

    probe = "kind: Values\nmetadata: {name: all}\nvalues: {{ toJson (omit .Values `extraObjects`) }}"
    old, new = (render({"extraObjects": [probe]}, chart=each)["Values/all"]["values"] for each in (chart, CHART))
    assert old == new, "give a new value its default in templates/_defaults.tpl too"
