"""Alerts to deliver."""

from msgspec.structs import replace

from spanwatch.pipeline.alerts.model import Alert, AlertEvent, Change, Evidence
from spanwatch_detectors.facts import AgentKey

NOW = 1_800_000_000.0
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


def alert(name="a", severity="warning", labels=None, at=NOW - 60, **fields):
    evidence = Evidence(
        rule="retry_storm",
        detector="retry_storm",
        text="Retries per run rose from 0.1 to 2.4.",
        since=at - 600,
        quotes=("I could not verify the refund.",),
    )
    standard = {
        "id": name,
        "rule": "retry_storm",
        "detector": "retry_storm",
        "detectors": ("retry_storm",),
        "severity": severity,
        "agent": AgentKey(name, "production"),
        "labels": {"alertname": "retry_storm", "agent": name, "severity": severity} | (labels or {}),
        "task_types": ("refund",),
        "headline": "lookup_order keeps timing out.",
        "summary": "lookup_order keeps timing out. Retries per run rose from 0.1 to 2.4.",
        "trace_ids": (TRACE,),
        "since": at - 600,
        "fired_at": at,
        "evidence": (evidence,),
        "changes": (Change(kind="version", at=at - 700, old="1.3", new="1.4", text="Version 1.4 replaced 1.3."),),
        "advice": "Check the tool's upstream.",
    }
    return Alert(**(standard | fields))


def dependent(name, dependency="payments.internal", severity="warning", labels=None, **fields):
    """An alert of the agent `name` that blames this dependency."""
    return alert(name, severity, {"dependency": dependency} | (labels or {}), dependency=dependency, **fields)


def firing(alert):
    return AlertEvent("firing", alert.fired_at, alert)


def updated(alert):
    return AlertEvent("updated", alert.fired_at + 1, replace(alert, detectors=(*alert.detectors, "tool_calls")))


def resolved(alert):
    at = alert.fired_at + 30
    return AlertEvent("resolved", at, replace(alert, resolved_at=at, resolution="recovered"))


def hostile(text):
    """An alert with this text wherever an agent's words can appear."""
    evidence = tuple(
        Evidence(rule="r", detector="scope_drift", text=f"{n}{text}", since=NOW, quotes=(f"{n}{text}",))
        for n in range(60)
    )
    return alert(
        agent=AgentKey(text, text),
        labels={"agent": text},
        headline=text,
        summary=text,
        task_types=(text,) * 50,
        trace_ids=tuple(f"{n:032x}" for n in range(50)),
        evidence=evidence,
        changes=(Change(kind="model", at=NOW, old=None, new=text, text=text),),
    )
