"""The chart's life on a real API server, in namespaces that enforce the `restricted` Pod Security level."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.deploy.values import AUTOSCALED, EVERYTHING, KAFKA, RULES
from tests.support.helm import CHART, helm, render
from tests.support.kubernetes import control_plane
from tests.support.programs import wait_for

pytestmark = pytest.mark.real

RELEASE = ("spanwatch", CHART, "--set=image.repository=example/spanwatch")
KINDS = "all,configmaps,secrets,serviceaccounts,pvc,pdb,ingresses,networkpolicies,servicemonitors,prometheusrules"


def operator_kind(kind):
    """It stands in for the Prometheus operator's own definition, and checks no field."""
    plural, group = f"{kind.lower()}s", "monitoring.coreos.com"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version],
        },
    }


@pytest.fixture(scope="module")
def kubernetes(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("kubernetes")) as cluster:
        for kind in ("ServiceMonitor", "PrometheusRule"):
            cluster.create(operator_kind(kind))
        yield cluster


class Release:
    def __init__(self, kubernetes):
        self.kubernetes, self.namespace = kubernetes, f"n{uuid.uuid4().hex[:8]}"
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        metadata = {"name": self.namespace, "labels": labels}
        kubernetes.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})

    def helm(self, *arguments, values=None):
        """A warning, such as one of Pod Security or of an unknown field, is a failure."""
        done = helm(*arguments, f"--namespace={self.namespace}", values=values, kubeconfig=self.kubernetes.kubeconfig)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    def install(self, values=None):
        return self.helm("install", *RELEASE, "--no-hooks", values=values)

    def upgrade(self, values):
        return self.helm("upgrade", *RELEASE, "--no-hooks", values=values)

    def with_check(self, verb, values, phase):
        """The finished Helm process. No pod runs here, so this gives the check's pod its last phase."""
        namespace = f"--namespace={self.namespace}"
        with ThreadPoolExecutor() as threads:
            options = {"values": values, "kubeconfig": self.kubernetes.kubeconfig}
            running = threads.submit(helm, verb, *RELEASE, namespace, "--timeout=90s", **options)
            pending = ["--selector=app.kubernetes.io/component=check", "--field-selector=status.phase=Pending"]
            [pod] = wait_for(lambda: self.objects("pods", *pending), "the check's pod")
            status = ["--subresource=status", f"--patch={json.dumps({'status': {'phase': phase}})}"]
            assert self.kubernetes.kubectl("patch", "pod", pod["metadata"]["name"], namespace, *status).stderr == ""
            return running.result()

    def uninstall(self, leaving):
        self.helm("uninstall", "spanwatch")
        wait_for(lambda: [each["kind"] for each in self.objects(KINDS)] == leaving, f"only {leaving} to be left")

    def objects(self, kinds, *options):
        return self.kubernetes.objects(self.namespace, kinds, *options)

    def wait_for_pods(self, *tags, component="daemon"):
        def found():
            pods = self.objects("pods", f"--selector=app.kubernetes.io/component={component}")
            return sorted(pod["spec"]["containers"][0]["image"].partition(":")[2] for pod in pods) == [*tags] and pods

        return wait_for(found, f"pods with the tags {tags}")


@pytest.fixture
def release(kubernetes):
    return Release(kubernetes)


def tagged(tag):
    return {"image": {"tag": tag}}


def test_embedded_is_installed_upgraded_and_uninstalled_and_keeps_its_claim(release):
    notes = release.install(tagged("v1"))
    assert f"http://spanwatch.{release.namespace}.svc:4318" in notes
    release.wait_for_pods("v1")
    [claim] = release.objects("pvc")

    # No pod ever gets ready here, as none would beside the holder of the lock. A rolling update would keep both.
    release.upgrade(tagged("v2") | EVERYTHING)
    release.wait_for_pods("v2")

    release.uninstall(leaving=["PersistentVolumeClaim"])
    release.install()
    assert [each["metadata"]["uid"] for each in release.objects("pvc")] == [claim["metadata"]["uid"]]


def test_kafka_workers_are_installed_rolled_and_uninstalled(release):
    release.install(tagged("v1") | KAFKA | EVERYTHING)
    release.wait_for_pods("v1", "v1", "v1")
    wait_for(lambda: release.objects("pdb")[0]["status"]["expectedPods"] == 3, "the budget to cover the workers")

    release.upgrade(tagged("v2") | KAFKA | EVERYTHING)
    release.wait_for_pods("v1", "v1", "v1", "v2")
    release.kubernetes.create(
        render(KAFKA | AUTOSCALED, f"--namespace={release.namespace}")["HorizontalPodAutoscaler/spanwatch-worker"],
        "--dry-run=server",
    )

    release.uninstall(leaving=[])


def test_new_rules_wait_for_the_check_and_leave_the_pod_alone(release):
    done = release.with_check("install", None, "Succeeded")
    assert done.returncode == 0, done.stderr
    [before] = release.objects("deployments")
    assert release.objects("jobs") == []

    assert release.with_check("upgrade", EVERYTHING, "Failed").returncode == 1
    assert [
        each.get("data") for each in release.objects("configmaps", "--selector=app.kubernetes.io/component=daemon")
    ] == [None]
    assert [each["metadata"]["generation"] for each in release.objects("deployments")] == [1]

    done = release.with_check("upgrade", {"rules": {"files": {"team": RULES}}}, "Succeeded")
    assert done.returncode == 0, done.stderr
    [after] = release.objects("deployments")
    assert after["spec"]["template"] == before["spec"]["template"]
    assert [
        list(each["data"]) for each in release.objects("configmaps", "--field-selector=metadata.name=spanwatch-rules")
    ] == [["team.yaml"]]


def test_a_release_can_move_to_kafka_and_back_though_no_worker_got_ready(release):
    release.install(tagged("v1"))
    release.upgrade(tagged("v2") | KAFKA)
    release.wait_for_pods("v2", "v2", "v2")
    release.upgrade(tagged("v3"))
    release.wait_for_pods("v3")


def test_the_pods_of_the_drill_and_the_test_are_admitted(release):
    values = tagged("v1") | EVERYTHING
    release.install(values)
    namespace = f"--namespace={release.namespace}"
    done = release.kubernetes.kubectl("create", "job", "now", "--from=cronjob/spanwatch-drill", namespace)
    assert (done.returncode, done.stderr) == (0, "")
    release.wait_for_pods("v1", component="drill")
    release.kubernetes.create(render(values, namespace)["Pod/spanwatch-test"])
    release.wait_for_pods("v1", component="test")


def test_the_namespace_does_refuse_a_laxer_pod(release):
    values = {"securityContext": {"allowPrivilegeEscalation": True}}
    pod = render(values, f"--namespace={release.namespace}")["Pod/spanwatch-test"]
    release.install()
    done = release.kubernetes.kubectl("create", "--filename=-", given=pod)
    assert done.returncode != 0
    assert 'violates PodSecurity "restricted' in done.stderr
