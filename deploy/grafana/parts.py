"""The few pieces of Grafana's dashboard JSON that the three dashboards are made of."""

from typing import Any

Json = dict[str, Any]

SOURCE = {"type": "prometheus", "uid": "${datasource}"}
GRID_WIDTH = 24


def _panel(kind: str, title: str, description: str, unit: str, queries: dict[str, str], **target: Any) -> Json:
    targets = [
        {"refId": chr(ord("A") + number), "datasource": SOURCE, "expr": expression, "legendFormat": legend, **target}
        for number, (legend, expression) in enumerate(queries.items())
    ]
    return {
        "type": kind,
        "title": title,
        "description": description,
        "datasource": SOURCE,
        "targets": targets,
        "fieldConfig": {"defaults": {"unit": unit}, "overrides": []},
    }


def _colours(bad_from: float | None) -> Json:
    steps: list[Json] = [{"color": "text", "value": None}]
    return {"mode": "absolute", "steps": steps if bad_from is None else [*steps, {"color": "red", "value": bad_from}]}


def graph(title: str, description: str, unit: str, queries: dict[str, str], limit: float | None = None) -> Json:
    """`queries` maps legends to expressions. A series whose legend ends in `baseline` is dashed."""
    panel = _panel("timeseries", title, description, unit, queries, range=True)
    defaults = panel["fieldConfig"]["defaults"]
    defaults |= {"min": 0, "custom": {"drawStyle": "line", "lineWidth": 1, "showPoints": "auto"}}
    if limit is not None:
        defaults["thresholds"] = _colours(limit)
        defaults["custom"] |= {"thresholdsStyle": {"mode": "dashed"}, "axisSoftMax": limit}
    if any(legend.endswith("baseline") for legend in queries):
        dashed = {"id": "custom.lineStyle", "value": {"fill": "dash", "dash": [10, 10]}}
        matcher = {"id": "byRegexp", "options": "/.* baseline$/"}
        panel["fieldConfig"]["overrides"] = [{"matcher": matcher, "properties": [dashed]}]
    legend = {"showLegend": True, "displayMode": "list", "placement": "bottom"}
    return panel | {"options": {"legend": legend, "tooltip": {"mode": "multi", "sort": "desc"}}}


def stat(title: str, description: str, unit: str, query: str, bad_from: float | None = None) -> Json:
    panel = _panel("stat", title, description, unit, {"": query}, instant=True)
    panel["fieldConfig"]["defaults"] |= {"color": {"mode": "thresholds"}, "thresholds": _colours(bad_from)}
    reduce = {"calcs": ["lastNotNull"], "fields": "", "values": False}
    return panel | {"options": {"reduceOptions": reduce, "colorMode": "value", "graphMode": "none"}}


def _agent_link() -> Json:
    """It keeps the time range and the variables, and takes the agent from the row."""
    kept = [f"${{{name}:queryparam}}" for name in ("datasource", "job", "environment", "service_namespace", "window")]
    query = "&".join(["var-agent=${__value.raw}", "${__url_time_range}", *kept])
    return {"title": "Open this agent", "url": f"/d/spanwatch-agent?{query}"}


def _override(column: str, **properties: Any) -> Json:
    listed = [{"id": name, "value": value} for name, value in properties.items()]
    return {"matcher": {"id": "byName", "options": column}, "properties": listed}


def table(title: str, description: str, query: str, value: str | None = None, unit: str = "none") -> Json:
    """A row for each series. `value` heads the column of values, which is hidden without it."""
    panel = _panel("table", title, description, "none", {"": query}, instant=True, format="table")
    panel["fieldConfig"]["defaults"]["noValue"] = "None"
    panel["fieldConfig"]["overrides"] = [
        _override("agent", links=[_agent_link()]),
        {"matcher": {"id": "byType", "options": "number"}, "properties": [{"id": "unit", "value": unit}]},
    ]
    columns = {"excludeByName": {"Time": True, "Value": value is None}, "renameByName": {"Value": value or ""}}
    return panel | {"options": {"showHeader": True}, "transformations": [{"id": "organize", "options": columns}]}


def linked(panel: Json, column: str, title: str) -> Json:
    """Make a table's column lead to the address in its row's label `url`, which is itself hidden."""
    link = {"title": title, "url": "${__data.fields.url:raw}", "targetBlank": True}
    panel["fieldConfig"]["overrides"] += [_override(column, links=[link]), _override("url", **{"custom.hidden": True})]
    return panel


def variable(label: str, title: str, series: str, many: bool = True, all_value: str | None = ".*") -> Json:
    """`.*` also matches series that lack the label, as an agent without an environment does."""
    query = f"label_values({series}, {label})"
    found = {"type": "query", "name": label, "label": title, "datasource": SOURCE, "query": query, "definition": query}
    found |= {"refresh": 2, "sort": 1, "multi": many, "includeAll": many}
    return found | {"allValue": all_value, "current": {"text": "All", "value": "$__all"}} if many else found


def annotation(name: str, colour: str, query: str, title: str, text: str) -> Json:
    """The query's value is the time of the event, in milliseconds."""
    found = {"name": name, "datasource": SOURCE, "enable": True, "iconColor": colour, "expr": query, "step": "60s"}
    return found | {"useValueForTime": True, "titleFormat": title, "textFormat": text, "tagKeys": "agent,environment"}


def _lay_out(sections: dict[str, list[list[Json]]]) -> list[Json]:
    panels, top = [], 0
    for title, lines in sections.items():
        place = {"x": 0, "y": top, "w": GRID_WIDTH, "h": 1}
        panels.append({"type": "row", "title": title, "collapsed": False, "panels": [], "gridPos": place})
        top += 1
        for line in lines:
            width, height = GRID_WIDTH // len(line), 4 if line[0]["type"] == "stat" else 8
            for column, panel in enumerate(line):
                panels.append(panel | {"gridPos": {"x": column * width, "y": top, "w": width, "h": height}})
            top += height
    return [panel | {"id": number} for number, panel in enumerate(panels, 1)]


def dashboard(
    name: str, description: str, variables: list[Json], annotations: list[Json], sections: dict[str, list[list[Json]]]
) -> Json:
    """Each section is a list of lines, whose panels share the width."""
    source = {"type": "datasource", "name": "datasource", "label": "Data source", "query": "prometheus"}
    # All means spanwatch's own jobs, since every other job has process_* series too.
    job = variable("job", "Installation", "spanwatch_build_info", all_value=None)
    return {
        "uid": f"spanwatch-{name}",
        "title": f"spanwatch / {name.capitalize()}",
        "description": description,
        "tags": ["spanwatch"],
        "schemaVersion": 39,
        "graphTooltip": 1,
        "refresh": "1m",
        "time": {"from": "now-3h", "to": "now"},
        "links": [
            {"type": "dashboards", "title": "spanwatch", "tags": ["spanwatch"], "keepTime": True, "includeVars": True}
        ],
        "templating": {"list": [source, job, *variables]},
        "annotations": {"list": annotations},
        "panels": _lay_out(sections),
    }
