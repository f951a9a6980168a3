"""The rendered pods, run from what the Dockerfile installs."""

import json
import os

import psutil
import pytest
import trustme

from tests.deploy.values import RULES, TOKENS, pod_of
from tests.support.alertmanager import alertmanager
from tests.support.daemon import fetch
from tests.support.helm import CHART, load_yaml, render
from tests.support.image import image as install_image
from tests.support.kafka import unique_name
from tests.support.pod import Pod
from tests.support.programs import free_port, wait_for

# With cold caches the first test installs every dependency.
pytestmark = [pytest.mark.real, pytest.mark.timeout(900)]

SECRETS = {"tokens": {name: f"{name}-0123456789abcdef\n" for name in ("otlp", "web", "read")}}
READER = {"Authorization": f"Bearer {SECRETS['tokens']['read'].strip()}"}


def service_links(name, port):
    """What Kubernetes injects for a Service, unless a pod opts out."""
    link, host = f"tcp://10.0.0.9:{port}", "10.0.0.9"
    names = {"SERVICE_HOST": host, "SERVICE_PORT": port, "PORT": link, f"PORT_{port}_TCP": link}
    names |= {f"PORT_{port}_TCP_{part}": value for part, value in (("PROTO", "tcp"), ("PORT", port), ("ADDR", host))}
    return {f"{name}_{suffix}": value for suffix, value in names.items()}


def on_loopback():
    ports = {"otlp": {"grpcPort": free_port(), "httpPort": free_port()}, "web": {"port": free_port()}}
    return {"listenHost": "127.0.0.1"} | {name: ports[name] | TOKENS[name] for name in ports}


@pytest.fixture(scope="module")
def image():
    with install_image() as installed:
        yield installed


@pytest.fixture(scope="module")
def receiver(tmp_path_factory):
    with alertmanager(tmp_path_factory.mktemp("alertmanager")) as running:
        yield running


@pytest.fixture(scope="module")
def secrets(authority):
    certificate = authority.issue_cert("127.0.0.1")
    pems = {
        "ca.crt": authority.cert_pem,
        "tls.crt": certificate.cert_chain_pems[0],
        "tls.key": certificate.private_key_pem,
    }
    return SECRETS | {"tls": {key: pem.bytes().decode() for key, pem in pems.items()}}


@pytest.fixture(scope="module")
def values(receiver):
    values = on_loopback()
    values["otlp"]["tls"] = {"cert": {"name": "tls"}, "ca": {"name": "tls"}}
    return values | {
        "notify": {"receivers": [{"name": "central", "alertmanager": {"urls": [receiver.url]}}]},
        "drill": {"enabled": True, "extraArgs": ["--hold=2s"]},
        "extraEnv": [{"name": f"SPANWATCH_{name}", "value": "0.5"} for name in ("GRACE", "REORDER_WINDOW")],
    }


def pod(image, objects, name, secrets):
    return Pod(image, pod_of(objects[name])["spec"], objects, secrets)


@pytest.fixture(scope="module")
def daemon(image, values, secrets):
    daemon = pod(image, render(values), "Deployment/spanwatch", secrets)
    for name, port in (("SPANWATCH", "4318"), ("SPANWATCH_WEB", "9464"), ("SPANWATCH_KAFKA", "9092")):
        daemon.env |= service_links(name, port)
    with daemon.running():
        yield daemon


def metrics(daemon):
    return fetch(daemon.url("web") + "/metrics", headers=READER)[2].decode()


def test_the_daemon_passes_its_probes_though_it_has_tokens_and_service_links(daemon):
    assert [daemon.passes(f"{probe}Probe") for probe in ("startup", "readiness", "liveness")] == [True] * 3


def test_the_daemon_is_not_root_and_keeps_its_state_on_the_claim(daemon, image):
    user = os.geteuid() or image.user
    assert set(psutil.Process(daemon.process.pid).uids()) == {user} != {0}
    assert daemon.path("/var/lib/spanwatch/state.db").stat().st_uid == user


def test_the_mounted_token_guards_the_web_port(daemon):
    assert fetch(daemon.url("web") + "/metrics")[0] == 401


def test_the_helm_test_passes_over_tls(daemon, image, values, secrets):
    done = pod(image, render(values), "Pod/spanwatch-test", secrets).run()
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[-1].startswith("https://")


def test_the_helm_test_fails_for_a_certificate_of_another_authority(daemon, image, values, secrets):
    other = {"tls": {"ca.crt": trustme.CA().cert_pem.bytes().decode()}}
    done = pod(image, render(values), "Pod/spanwatch-test", secrets | other).run()
    assert (done.returncode, "CERTIFICATE_VERIFY_FAILED" in done.stderr) == (1, True)


def test_the_helm_test_fails_when_spans_are_refused(daemon, image, values, secrets):
    done = pod(image, render(values), "Pod/spanwatch-test", secrets | {"tokens": {"otlp": "an-old-token"}}).run()
    assert done.returncode == 1
    assert "/v1/traces: HTTP Error 401" in done.stderr


def test_the_drill_passes_and_reaches_the_receiver(daemon, image, values, secrets, receiver):
    done = pod(image, render(values), "CronJob/spanwatch-drill", secrets).run()
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(alert["labels"]["drill"] for alert in wait_for(lambda: receiver.notified("firing"), "a page"))
    wait_for(lambda: "spanwatch_drill_last_passed_timestamp_seconds{" in metrics(daemon), "the drill to be recorded")


def test_the_first_rules_of_an_upgrade_are_loaded_without_a_restart(daemon, values):
    rules = {"version": 1, "rules": [{"name": "refund-retries", "detector": "retry_storm", "for": "5m"}]}
    daemon.sync(render(values | {"rules": {"files": {"team": rules}}}))
    wait_for(lambda: "rules reloaded" in daemon.log, "the reload")
    events = {line["event"]: line for line in map(json.loads, daemon.log.splitlines())}
    assert events["rules reloaded"]["rules"] == events["spanwatch started"]["rules"] + 1


def check(image, values, secrets):
    """The hook runs before the release has any object of its own."""
    hooks = {
        name: each for name, each in render(values).items() if "helm.sh/hook" in each["metadata"].get("annotations", ())
    }
    return pod(image, hooks, "Job/spanwatch-check", secrets).run()


def test_the_check_passes_good_values_with_their_secrets(image, values, secrets):
    login = {"urls": ["http://127.0.0.1:9093"], "username": "me", "password": {"name": "tokens", "key": "web"}}
    more = {"rules": {"files": {"team": RULES}}, "notify": values["notify"] | {"alertmanager": login}}
    done = check(image, values | more, secrets)
    assert done.returncode == 0, done.stderr
    assert "receivers: alertmanager, central\n" in done.stdout
    assert "not fully checked" not in done.stdout


def test_the_check_passes_over_secrets_that_are_still_to_come(image, values):
    notify = {"receivers": [{"name": "audit", "webhook": {"url": {"env": "AUDIT_URL"}}}]}
    env = [{"name": "AUDIT_URL", "valueFrom": {"secretKeyRef": {"name": "audit", "key": "url"}}}]
    done = check(image, values | {"notify": notify, "extraEnv": env}, {})
    assert done.returncode == 0, done.stderr
    assert "receivers: not fully checked: AUDIT_URL not set" in done.stdout


def test_the_check_names_every_fault_though_a_secret_is_missing(image):
    values = {
        "rules": {"files": {"team": {"version": 1, "rules": [{"name": "mine", "detector": "retry_strom"}]}}},
        "notify": {"slack": {"webhookUrl": {"name": "slack"}}, "receivers": [{"name": "ops", "slak": {}}]},
        "extraEnv": [{"name": "SPANWATCH_MAX_STATE_SIZE", "value": "plenty"}],
    }
    done = check(image, values, {})
    assert done.returncode == 2
    for fault in ("team.yaml", "retry_strom", "receivers.yaml", "slak", "SPANWATCH_MAX_STATE_SIZE"):
        assert fault in done.stderr


@pytest.mark.kafka
def test_a_worker_of_the_strimzi_example_logs_in_with_its_secrets_and_stops_cleanly(image, broker, authority):
    values = load_yaml(CHART / "examples/strimzi.yaml") | on_loopback()
    values["kafka"] |= {"brokers": [broker.addresses["SASL"]], "topicPrefix": unique_name()}
    values["extraEnv"] = [{"name": "SPANWATCH_KAFKA_PARTITIONS", "value": "2"}]
    secrets = SECRETS | {
        "events-cluster-ca-cert": {"ca.crt": authority.cert_pem.bytes().decode()},
        "spanwatch": {"password": "sesame"},
    }
    with pod(image, render(values), "Deployment/spanwatch-worker", secrets).running() as worker:
        assert worker.passes("livenessProbe")
        assert "spanwatch_kafka_connected 1.0" in metrics(worker)
    assert worker.process.returncode == 0, worker.log
