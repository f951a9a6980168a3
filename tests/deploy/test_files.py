"""The Compose stack, the Prometheus rules, the dashboards' source and the release, each by its own checker."""

import json
import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from deploy.grafana import generate
from tests.deploy.stack import DASHBOARDS, panels
from tests.deploy.values import pod_of
from tests.support.collector import collector_binary
from tests.support.conda import conda_program
from tests.support.daemon import SPANWATCH
from tests.support.helm import CHART, load_yaml, render
from tests.support.programs import ROOT, program

pytestmark = pytest.mark.real

VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
RULE_TESTS = sorted(ROOT.glob("deploy/prometheus/*.test.yaml"))


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def services():
    command = [conda_program("docker-compose"), "--file=deploy/compose/compose.yaml", "config", "--format=json"]
    return json.loads(run(*command, env={}))["services"]


def mounted(service, folder):
    """Copies what the service mounts into `folder`, as its root."""
    for volume in service["volumes"]:
        source, target = Path(volume["source"]), folder / volume["target"].lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if source.is_dir() else shutil.copy)(source, target)
    return folder


def test_compose_has_the_whole_stack_on_loopback(services):
    assert set(services) == {"kafka", "collector", "spanwatch", "fleet", "prometheus", "alertmanager", "grafana"}
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}


@pytest.mark.kafka
def test_the_collector_accepts_its_compose_command(services, tmp_path):
    root = mounted(services["collector"], tmp_path)
    arguments = [each.replace("=/", f"={root}/") for each in services["collector"]["command"]]
    assert run(collector_binary(), "validate", *arguments, env={}) == ""


def test_prometheus_finds_its_config_and_rules_where_compose_mounts_them(services, tmp_path):
    config = mounted(services["prometheus"], tmp_path) / "etc/prometheus/prometheus.yml"
    assert "1 rule files found" in run(program("promtool"), "check", "config", config)


def test_alertmanager_accepts_its_compose_config(services, tmp_path):
    config = mounted(services["alertmanager"], tmp_path) / "etc/alertmanager/alertmanager.yml"
    assert "SUCCESS" in run(program("amtool"), "check-config", config)


def test_spanwatch_accepts_its_compose_rules(services, tmp_path):
    folder = services["spanwatch"]["environment"]["SPANWATCH_RULES"]
    rules = Path(f"{mounted(services['spanwatch'], tmp_path)}{folder}")
    assert list(rules.iterdir())
    run(*SPANWATCH, "rules", "check", rules)


def test_grafana_is_pointed_at_the_dashboards_that_compose_mounts(services, tmp_path):
    root = mounted(services["grafana"], tmp_path)
    [provider] = load_yaml(root / "etc/grafana/provisioning/dashboards/spanwatch.yaml")["providers"]
    assert {path.stem for path in Path(f"{root}{provider['options']['path']}").iterdir()} == {
        "agent",
        "fleet",
        "health",
    }


def test_the_dashboards_are_what_their_source_generates():
    found = {path.name: path.read_text() for path in generate.FOLDER.iterdir()}
    assert found == generate.files(), "run `make dashboards`"


def test_every_panel_has_a_description_a_unit_and_the_chosen_data_source():
    for panel in (panel for dashboard in DASHBOARDS.values() for panel in panels(dashboard)):
        assert panel["description"]
        assert panel["fieldConfig"]["defaults"]["unit"]
        assert {each["datasource"]["uid"] for each in (panel, *panel["targets"])} == {"${datasource}"}


def test_a_link_to_an_agent_keeps_the_time_range_and_every_variable_that_both_dashboards_have():
    def variables(name):
        return {each["name"] for each in DASHBOARDS[name]["templating"]["list"]}

    [link] = set(re.findall(r'"(/d/spanwatch-agent[^"]*)"', json.dumps(DASHBOARDS["fleet"])))
    assert "${__url_time_range}" in link
    assert set(re.findall(r"\$\{(\w+):queryparam\}", link)) >= variables("fleet") & variables("agent") - {"agent"}


def test_the_prometheus_rules_pass_their_tests():
    assert run(program("promtool"), "test", "rules", *RULE_TESTS).count("SUCCESS") == 2


def test_every_prometheus_rule_is_seen_to_fire():
    files = CHART.glob("files/prometheus/*.yaml")
    rules = {rule.get("alert") for file in files for group in load_yaml(file)["groups"] for rule in group["rules"]}
    checks = [check for file in RULE_TESTS for test in load_yaml(file)["tests"] for check in test["alert_rule_test"]]
    assert {check["alertname"] for check in checks if check["exp_alerts"]} == rules - {None}


def test_the_release_workflow_passes_actionlint():
    assert run(conda_program("actionlint"), ".github/workflows/release.yaml") == ""


def test_the_release_builds_on_both_architectures_and_joins_what_it_pushed():
    jobs = load_yaml(ROOT / ".github/workflows/release.yaml")["jobs"]
    runners = {each["arch"]: each["runner"] for each in jobs["image"]["strategy"]["matrix"]["include"]}
    assert {arch: runner.endswith("-arm") for arch, runner in runners.items()} == {"amd64": False, "arm64": True}
    assert all(f'"$image-{arch}"' in jobs["publish"]["steps"][-1]["run"] for arch in runners)


def test_the_chart_has_the_version_of_the_package():
    chart = load_yaml(CHART / "Chart.yaml")
    assert (chart["version"], chart["appVersion"]) == (VERSION, VERSION)


def make(*arguments):
    """The deployment targets alone, apart from any `make` that runs these tests."""
    command = [program("make"), "--file=deploy/targets.mk", *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env={"PATH": os.defpath}, check=False)


def test_the_packaged_chart_names_the_published_image(tmp_path):
    done = make("chart", "REGISTRY=registry.example.com/team", f"DIST={tmp_path}", f"HELM={conda_program('helm')}")
    assert done.returncode == 0, done.stderr
    objects = render(chart=tmp_path / f"spanwatch-{VERSION}.tgz")
    [container] = pod_of(objects["Deployment/spanwatch"])["spec"]["containers"]
    assert container["image"] == f"registry.example.com/team/spanwatch:{VERSION}"


def test_publishing_would_push_the_image_for_both_architectures_and_then_the_chart():
    steps = make("--dry-run", "publish", "REGISTRY=registry.example.com/team").stdout.splitlines()
    image = f"registry.example.com/team/spanwatch:{VERSION}"
    assert steps[-2:] == [
        f"docker buildx build --file deploy/Dockerfile --platform linux/amd64,linux/arm64 --tag {image} --push .",
        f"helm push dist/spanwatch-{VERSION}.tgz oci://registry.example.com/team/charts",
    ]


def test_publishing_has_no_default_registry():
    done = make("--dry-run", "publish")
    assert (done.returncode, done.stdout) == (2, "")
    assert "REGISTRY=" in done.stderr
