import re

import pytest

from spanwatch_detectors.facts import AgentKey
from tests.edges.web.fleet import CURE, SENTENCE, level, outage, task_type, view
from tests.support.programs import ROOT
from tests.support.rules import parse_rules


@pytest.mark.parametrize(
    ("query", "ids"),
    [
        ("", ["a1"]),
        ("status=resolved", ["a0"]),
        ("status=all", ["a1", "a0"]),
        ("status=all&severity=warning", ["a0"]),
        ("status=all&offset=1&limit=1", ["a0"]),
        ("status=all&since=2026-03-01T07:00:01Z", ["a1"]),
        ("status=all&since=2026-03-01T07:59:00+01:00", ["a1", "a0"]),
        ("status=all&until=2026-03-01T07:00:00Z", ["a0"]),
        ("agent=support&environment=production&rule=retry_storm&detector=retry_storm&task_type=refund", ["a1"]),
        ("agent=billing", []),
        ("environment=", []),
        ("rule=tool_calls", []),
        ("detector=tool_calls", []),
        ("task_type=lookup", []),
    ],
)
def test_alerts_are_the_firing_ones_unless_filtered(port, query, ids):
    assert [alert["id"] for alert in port.get(f"/api/v1/alerts?{query}").json["alerts"]] == ids


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("agnet=support", "did you mean 'agent'?"),
        ("status=fired", "did you mean 'firing'?"),
        ("since=yesterday", "since: 'yesterday' is not a time"),
        ("limit=-1", "limit: '-1' is not a whole number"),
        ("agent=a&agent=b", "only once"),
    ],
)
def test_a_bad_filter_is_refused_and_not_ignored(port, query, message):
    answer = port.get(f"/api/v1/alerts?{query}")
    assert answer.status == 400
    assert message in answer.json["error"]


def test_a_past_alert_keeps_its_evidence_for_an_audit(port):
    alert = port.get("/api/v1/alerts/a0").json
    assert (alert["status"], alert["resolved_at"]) == ("resolved", "2026-03-01T07:00:00.000Z")
    assert [(e["baseline"], e["current"], e["since"]) for e in alert["evidence"]] == [
        (0.1, 1.4, "2026-03-01T07:46:40.000Z")
    ]


def test_agents_are_listed_with_their_state(port):
    agents = port.get("/api/v1/agents").json["agents"]
    assert [(a["agent"], a["environment"], a["state"], a["firing"]) for a in agents] == [
        ("billing", None, "watching", []),
        ("support", "production", "firing", ["a1"]),
    ]


def test_one_agent_has_its_plots_runs_and_cures(port):
    agent = port.get("/api/v1/agent?agent=support").json
    assert agent["task_types"][0]["signals"][0]["points"][-1]["at"] == "2026-03-01T07:59:30.000Z"
    assert [step["error"] for step in agent["examples"][0]["steps"]] == [None, "transient", None]
    assert agent["examples"][0]["flagged"] == [{"kind": "unverified", "sentence": SENTENCE}]
    assert [rule["cure"] for rule in agent["rules"] if rule["cure"]] == [CURE]


def test_many_task_types_come_in_pages(port, runtime):
    runtime.views = [view(task_types=[task_type(f"t{n:03}", levels=[]) for n in range(250)])]
    agent = port.get("/api/v1/agent?agent=support&offset=100").json
    assert (agent["task_type_count"], len(agent["task_types"])) == (250, 100)
    assert agent["task_types"][0]["task_type"] == "t100"


def test_a_number_that_is_not_finite_is_null(port, runtime):
    runtime.views = [view(task_types=[task_type(levels=[level(current=float("nan"))])])]
    assert port.get("/api/v1/agent?agent=support").json["task_types"][0]["signals"][0]["current"] is None


@pytest.mark.parametrize(
    ("query", "status", "message"),
    [
        ("agent=suport", 404, "did you mean 'support'?"),
        ("agent=support", 409, "support (production), support (staging)"),
        ("agent=support&environment=dev", 404, "there is support (production), support (staging)"),
        ("agent=billing&task_type=refunds", 404, "did you mean 'refund'?"),
        ("", 400, "'agent' is required"),
    ],
)
def test_an_unclear_name_gets_the_candidates(port, runtime, query, status, message):
    runtime.views.append(view(AgentKey("support", "staging")))
    answer = port.get(f"/api/v1/agent?{query}")
    assert answer.status == status
    assert message in answer.json["error"]


def test_rules_have_a_state_even_where_no_agent_uses_them(serve):
    rules = parse_rules(
        """
        version: 1
        defaults: false
        rules:
          - {name: retry_storm, detector: retry_storm}
          - {name: elsewhere, detector: tool_calls, match: {agent: nobody}}
          - {name: retired, detector: tool_calls, enabled: false}
        """
    )
    listed = serve(rules).get("/api/v1/rules").json["rules"]
    assert [(rule["state"], rule["evaluated_at"], len(rule["agents"])) for rule in listed] == [
        ("firing", "2026-03-01T07:59:30.000Z", 2),
        ("unused", None, 0),
        ("disabled", None, 0),
    ]


def field_names(value):
    if isinstance(value, dict):
        return set(value).union(*(field_names(inner) for name, inner in value.items() if name != "labels"))
    return set().union(*map(field_names, value)) if isinstance(value, list) else set()


@pytest.mark.parametrize(
    "path", ["alerts", "agents", "agent?agent=support", "rules", "alerts/a1", "incidents", "mutes", "status"]
)
def test_every_field_is_documented(port, runtime, path):
    if path == "incidents":
        outage(runtime)
    port.post("/api/v1/alerts/a1/false-alarm", {})
    port.post("/api/v1/mutes", {"agent": "*", "for": "1h"})
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs" / "api.md").read_text()))
    assert field_names(port.get(f"/api/v1/{path}").json) - documented == set()
