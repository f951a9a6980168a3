"""The views of the status page as one HTML file that needs nothing else."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from markupsafe import Markup

from spanwatch.edges.web import alert_page, page_models
from spanwatch.edges.web.links import ReportLinks
from spanwatch.edges.web.rendering import Renderer, TraceLink, template
from spanwatch.edges.web.runbook import runbook_html
from spanwatch.errors import UserError
from spanwatch.pipeline.judging.judge import Judge
from spanwatch.rules.model import RuleSet

# These limits keep the file quick to open and small enough for a ticket. Each list says what it left out.
MAX_AGENTS = 500
MAX_ALERTS_IN_FULL = 200
MAX_ALERT_ROWS = 2000
MAX_PANELS = 200
MAX_TASK_TYPE_ROWS = 5000


def write_report(path: Path, judge: Judge, rules: RuleSet | None = None, trace_link: TraceLink | None = None) -> None:
    """With `rules`, the report also lists those that are disabled or match no agent."""
    views, alerts = page_models.agents_by_urgency(judge.agents()), judge.alerts()
    in_full = sorted(alerts, key=lambda alert: (alert.resolved_at is not None, -alert.fired_at))[:MAX_ALERTS_IN_FULL]
    links = ReportLinks((view.agent for view in views[:MAX_AGENTS]), in_full)
    renderer = Renderer(links, trace_link, now=None)
    # The agents divide the room for plots and rows evenly.
    agents = max(1, min(len(views), MAX_AGENTS))
    panels, rows = max(1, MAX_PANELS // agents), MAX_TASK_TYPE_ROWS // agents

    def sections() -> Iterator[tuple[str, Markup]]:
        yield "overview", renderer.view("overview", page_models.overview(views, alerts, MAX_AGENTS))
        yield "alerts", renderer.view("alerts", {"alerts": page_models.window(alerts, MAX_ALERT_ROWS)})
        yield "rules", renderer.view("rules", page_models.rules(rules, views))
        yield "runbook", renderer.view("runbook", {"runbook": runbook_html()})
        for index, brief in enumerate(views):
            # A detailed view is large, so only one is held at a time.
            view = judge.agent(brief.agent) or brief
            if index < MAX_AGENTS:
                content = page_models.agent(view, alerts, panels, rows, examples=min(panels, 5))
                yield links.agent(view.agent)[1:], renderer.view("agent", content)
            for alert in in_full:
                if alert.agent == view.agent:
                    yield links.alert(alert)[1:], renderer.view("alert", alert_page.content(alert, view, rules))
        known = {view.agent for view in views}
        for alert in in_full:
            if alert.agent not in known:
                yield links.alert(alert)[1:], renderer.view("alert", alert_page.content(alert, None, rules))

    try:
        with path.open("w", encoding="utf-8") as file:
            file.writelines(template("report").generate(renderer.shared | {"sections": sections()}))
    except OSError as error:
        raise UserError(f"{path}: cannot write the report: {error.strerror}") from None
