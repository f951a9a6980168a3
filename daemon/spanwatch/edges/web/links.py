"""Where the views link to: other pages of the daemon, or other parts of a report."""

from __future__ import annotations

from collections.abc import Iterable
from urllib.parse import quote, urlencode

from spanwatch.pipeline.alerts.fleet import FleetIncident
from spanwatch.pipeline.alerts.model import Alert
from spanwatch_detectors.facts import AgentKey


class ServedLinks:
    """Links between the pages that the daemon serves. They are relative, so that a proxy can add any prefix."""

    def __init__(self, path: str) -> None:
        self._root = "../" * (path.count("/") - 1) or "./"

    def page(self, name: str) -> str:
        return self._root + ("" if name == "overview" else name)

    def agent(self, key: AgentKey, task_type: str | None = None) -> str:
        query = {"agent": key.name, "environment": key.environment, "service_namespace": key.namespace}
        if task_type is not None:
            query["task_type"] = task_type
        return f"{self._root}agent?{urlencode(query, errors='replace')}"

    def alert(self, alert: Alert) -> str:
        return f"{self._root}alerts/{quote(alert.id, safe='')}"

    def incident(self, incident: FleetIncident) -> str:
        return f"{self._root}incidents/{quote(incident.id, safe='')}"

    def runbook(self, detector: str) -> str:
        return f"{self._root}runbook#{quote(detector)}"


class ReportLinks:
    """Links within a report file. An agent or alert that was left out links to the list of its kind."""

    def __init__(self, agents: Iterable[AgentKey], alerts: Iterable[Alert]) -> None:
        self._agents = {key: f"#agent-{number}" for number, key in enumerate(agents, 1)}
        self._alerts = {alert.id: f"#alert-{number}" for number, alert in enumerate(alerts, 1)}

    def page(self, name: str) -> str:
        return f"#{name}"

    def agent(self, key: AgentKey, task_type: str | None = None) -> str:
        return self._agents.get(key, "#overview")

    def alert(self, alert: Alert) -> str:
        return self._alerts.get(alert.id, "#alerts")

    def runbook(self, detector: str) -> str:
        return f"#{quote(detector)}"


Links = ServedLinks | ReportLinks
