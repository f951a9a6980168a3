"""The dashboards of the fleet and of one agent.

An agent's series move between Kafka workers, and for a moment two may export them. So counters are summed after
`rate`, and gauges go through `max`.
"""

from dataclasses import dataclass, replace
from typing import Self

from deploy.grafana.parts import Json, annotation, dashboard, graph, linked, stat, table, variable

AGENT = "agent, environment, service_namespace"
PLACE = 'job=~"$job", environment=~"$environment", service_namespace=~"$service_namespace"'
PLACE_VARIABLES = [
    variable("environment", "Environment", 'spanwatch_runs_total{job=~"$job"}'),
    variable("service_namespace", "Service namespace", 'spanwatch_runs_total{job=~"$job"}'),
]
WHERE = "{{environment}} {{service_namespace}}"


@dataclass(frozen=True)
class View:
    matchers: str
    by: str

    def series(self, name: str, more: str = "") -> str:
        return f"spanwatch_{name}{{{', '.join(filter(None, [self.matchers, more]))}}}"

    def latest(self, name: str, labels: str = "", more: str = "") -> str:
        return f"max by ({', '.join(filter(None, [self.by, labels]))}) ({self.series(name, more)})"

    def rate(self, name: str, more: str = "") -> str:
        return f"sum by ({self.by}) (rate({self.series(name, more)}[$window]))"

    def per_run(self, name: str, more: str = "") -> str:
        return self.share(name, "runs_total", more)

    def split(self, labels: str) -> Self:
        return replace(self, by=f"{self.by}, {labels}")

    def p95(self, name: str) -> str:
        return f"histogram_quantile(0.95, {self.split('le').rate(f'{name}_duration_seconds_bucket')})"

    def share(self, part: str, whole: str, more: str = "") -> str:
        return f"{self.rate(part, more)} / {self.rate(whole)}"

    def increase(self, name: str) -> str:
        """Over the dashboard's time range."""
        return f"sum by ({self.by}) (increase({self.series(name)}[$__range]))"

    def per_run_by(self, name: str, label: str) -> str:
        return f"{self.split(label).rate(name)} / on ({self.by}) group_left () {self.rate('runs_total')}"

    def success(self) -> str:
        return self.share("outcomes_total", "outcomes_total", 'outcome="success"')

    def nearness(self) -> str:
        return f"max by ({self.by}) ({self.series('rule_evidence_nats')} / {self.series('rule_threshold_nats')})"

    def changes(self, kinds: str) -> str:
        return self.latest("change_timestamp_seconds", "kind, old, new", kinds) + " * 1000"


# Many agents run less often than Prometheus scrapes, so $__rate_interval would often hold no run.
WINDOW = {
    "type": "custom",
    "name": "window",
    "label": "Average over",
    "query": "5m,15m,1h,6h,1d",
    "current": {"text": "15m", "value": "15m"},
    "options": [{"text": each, "value": each, "selected": each == "15m"} for each in ("5m", "15m", "1h", "6h", "1d")],
}
NEARNESS = (
    "Evidence of a shift as a share of the threshold. Past 100% a rule fires if the shift is large and lasts. "
    "Both are in nats, the natural logarithm of the odds of a change; see docs/detection.md#nats."
)
COST = "By the prices in the rules, else by list prices in US dollars. Models without a price are left out."
P95 = "19 in 20 are faster. It is estimated from a histogram's buckets."


def _changes(view: View) -> list[Json]:
    kinds = {("Model changes", "purple"): "model|requested_model", ("Deploys", "blue"): "version|prompt|tools"}
    return [
        annotation(*style, view.changes(f'kind=~"{kind}"'), "{{agent}}: {{kind}} changed", "{{old}} to {{new}}")
        for style, kind in kinds.items()
    ]


def _alerts(view: View) -> Json:
    query = view.latest("alert_info", "rule, severity, cause, state, url")
    alerts = table("Firing alerts", "The cause links to the alert's page, with its evidence and traces.", query)
    return linked(alerts, "cause", "Open this alert")


def _deploys(view: View) -> Json:
    description = "The latest changes of model, prompt, tool set and version."
    return table("Changes", description, view.changes(""), "when", "dateTimeFromNow")


def _unpriced(view: View) -> Json:
    query = view.split("model").increase("unpriced_tokens_total") + " > 0"
    description = "Their tokens are left out of the cost. Give them a price under `prices` in the rules."
    return table("Models without a price", description, query, "tokens", "short")


def _failing(view: View, label: str, errors: str, calls: str) -> Json:
    query = f"topk(10, {view.split(label).share(errors, calls)} >= 0)"
    description = f"The ten {label}s with the largest share of failed calls."
    return table(f"Failing {label}s", description, query, "failed", "percentunit")


def _blind(view: View) -> Json:
    query = view.latest("detector_blind", "rule, missing")
    return table("Blind rules", "Rules whose input is missing from the spans. The status page names the cure.", query)


def fleet() -> Json:
    view = View(f'{PLACE}, agent=~"$agent"', AGENT)
    name = "{{agent}} " + WHERE

    def by_agent(title: str, description: str, unit: str, query: str, limit: float | None = None) -> Json:
        return graph(title, description, unit, {name: query}, limit)

    def count(query: str) -> str:
        return f"count({query}) or 0 * count({view.series('runs_total')})"

    firing = view.latest("alert_firing", "rule, cause", 'severity!="info"')
    learning = view.latest("rule_state", more='state="learning"')
    now = [
        stat("Agents", "Agents with runs on record.", "none", f"count({view.latest('last_run_timestamp_seconds')})"),
        stat("Runs a minute", "Finished runs of these agents.", "short", f"60 * sum({view.rate('runs_total')})"),
        stat("Paging alerts", "Firing at warning or critical.", "none", count(firing), bad_from=1),
        stat("Agents still learning", "Agents with a rule that is warming up.", "none", count(learning)),
    ]
    behaviour = [
        [
            by_agent("Runs a minute", "Finished runs.", "short", f"60 * {view.rate('runs_total')}"),
            by_agent("Tool calls per run", "A fall matters as a rise does.", "short", view.per_run("tool_calls_total")),
            by_agent("Retries per run", "Repeats of a failed tool call.", "short", view.per_run("retries_total")),
        ],
        [
            by_agent("Tool errors per run", "Flagged, or hidden.", "short", view.per_run("tool_errors_total")),
            by_agent("Admissions per run", "Answers that admit trouble.", "short", view.per_run("admissions_total")),
            by_agent("Tokens per run", "Input, cached included, and output.", "short", view.per_run("tokens_total")),
        ],
    ]
    last_run = view.latest("last_run_timestamp_seconds") + " * 1000"
    models = view.latest("model_info", "requested_model, resolved_model")
    results = [
        by_agent("Success rate", "Of verified outcomes.", "percentunit", view.success()),
        table("Models", "Those used within a day of each agent's latest run.", models),
        table("Latest run", "When each agent last finished a run.", last_run, "ended", "dateTimeFromNow"),
    ]
    cost = [
        by_agent("Cost an hour", COST, "currencyUSD", f"3600 * {view.rate('cost_total')}"),
        table("Cost in this time range", COST, view.increase("cost_total"), "cost", "currencyUSD"),
        _unpriced(view),
    ]
    failures = [
        by_agent("Failed runs", "Runs that ended in an error.", "percentunit", view.per_run("failed_runs_total")),
        _failing(view, "tool", "errors_by_tool_total", "calls_by_tool_total"),
        _failing(view, "model", "model_errors_total", "model_calls_total"),
    ]
    latency = [
        by_agent("Run duration, p95", P95, "s", view.p95("run")),
        by_agent("Model latency, p95", P95, "s", view.p95("model")),
        by_agent("Tool latency, p95", P95, "s", view.p95("tool")),
    ]
    nearest = by_agent("The rule nearest to firing", NEARNESS, "percentunit", view.nearness(), limit=1)
    return dashboard(
        "fleet",
        "Every agent at a glance: what fires, what is close to it, and what cannot be seen.",
        [*PLACE_VARIABLES, variable("agent", "Agent", f"spanwatch_runs_total{{{PLACE}}}"), WINDOW],
        _changes(view),
        {
            "Now": [now, [_alerts(view)], [nearest, _deploys(view), _blind(view)]],
            "Cost, failures and latency": [cost, failures, latency],
            "Behaviour": [*behaviour, results],
        },
    )


def _tools_and_models(whole: View) -> list[list[Json]]:
    tools, models = whole.split("tool"), whole.split("model")

    def by(labels: str, title: str, description: str, unit: str, query: str) -> Json:
        legend = " ".join(f"{{{{{label}}}}}" for label in labels.split())
        return graph(title, description, unit, {f"{legend} {WHERE}".strip(): query})

    def per_minute(view: View, name: str) -> str:
        return f"60 * {view.rate(name)}"

    tool_errors = tools.share("errors_by_tool_total", "calls_by_tool_total")
    model_errors = models.share("model_errors_total", "model_calls_total")
    tokens = per_minute(models.split("direction, cache"), "model_tokens_total") + " > 0"
    finishes = per_minute(models.split("reason"), "model_finish_reasons_total") + " > 0"
    return [
        [
            by("", "Run duration, p95", P95, "s", whole.p95("run")),
            by("model", "Cost an hour", COST, "currencyUSD", f"3600 * {models.rate('cost_total')}"),
            _unpriced(whole),
        ],
        [
            by("tool", "Tool calls a minute", "By tool.", "short", per_minute(tools, "calls_by_tool_total")),
            by("tool", "Failed tool calls", "Flagged, or hidden in a result.", "percentunit", tool_errors),
            by("tool", "Tool latency, p95", P95, "s", tools.p95("tool")),
        ],
        [
            by("model", "Model calls a minute", "By model.", "short", per_minute(models, "model_calls_total")),
            by("model", "Failed model calls", "The alert quotes the error.", "percentunit", model_errors),
            by("model", "Model latency, p95", P95, "s", models.p95("model")),
        ],
        [
            by("model direction cache", "Tokens a minute", "By what the prompt cache did.", "short", tokens),
            by("model reason", "Finish reasons a minute", "`length` is a cut-off output.", "short", finishes),
        ],
    ]


def agent() -> Json:
    whole = View(f'{PLACE}, agent="$agent"', AGENT)
    tasks = View(f'{whole.matchers}, task_type=~"$task_type"', "task_type, environment, service_namespace")
    name = "{{task_type}} " + WHERE

    def against_baseline(title: str, signal: str, description: str, unit: str = "short") -> Json:
        sides = ("current", "baseline")
        queries = {f"{name} {side}": tasks.latest(f"signal_{side}", more=f'signal="{signal}"') for side in sides}
        return graph(title, f"{description} Recent runs are solid, the baseline is dashed.", unit, queries)

    def split(title: str, description: str, series: str, label: str) -> Json:
        return graph(title, description, "short", {f"{name} {{{{{label}}}}}": tasks.per_run_by(series, label)})

    rules = View(whole.matchers, "rule, environment, service_namespace")
    by_rule = "{{rule}} " + WHERE
    evidence = [
        graph("Nearness to firing", NEARNESS, "percentunit", {by_rule: rules.nearness()}, limit=1),
        graph(
            "Findings an hour",
            "Odd runs; they do not page.",
            "short",
            {by_rule: f"3600 * {rules.rate('findings_total')}"},
        ),
    ]
    baselines = [
        [
            against_baseline("Tool calls", "tool_calls", "Calls per run."),
            against_baseline("Retries", "retries", "Repeats of a failed call, per run."),
            against_baseline("Scope drift", "scope_drift", "How far the tools and scopes used are from the usual."),
        ],
        [
            against_baseline("Admissions", "admissions", "Answers that admit trouble.", "percentunit"),
            against_baseline("Tokens", "tokens", "Tokens per run."),
            against_baseline("Run duration", "run_duration", "From a run's start to its end.", "s"),
        ],
        [
            against_baseline("Hidden tool errors", "hidden_errors", "Errors in results whose span said OK, per run."),
            against_baseline("Denied calls", "denials", "Tool calls refused for lack of permission, per run."),
            against_baseline("Answer length", "answer_length", "Characters; a swapped model often shows here."),
        ],
    ]
    traffic = [
        [
            graph("Runs a minute", "Finished runs.", "short", {name: f"60 * {tasks.rate('runs_total')}"}),
            graph("Success rate", "Of verified outcomes.", "percentunit", {name: tasks.success()}),
            graph("Failed runs", "Ended in an error.", "percentunit", {name: tasks.per_run("failed_runs_total")}),
            graph("Runs in the baseline", "More give surer tests.", "none", {name: tasks.latest("baseline_runs")}),
        ],
        [
            split("Tool errors per run, by kind", "Flagged, or hidden in a result.", "tool_errors_total", "kind"),
            split("Admissions per run, by kind", "What the final answers admit.", "admissions_total", "kind"),
            split("Tokens per run, by direction", "Input includes cached tokens.", "tokens_total", "direction"),
        ],
    ]
    variables = [
        *PLACE_VARIABLES,
        variable("agent", "Agent", f"spanwatch_runs_total{{{PLACE}}}", many=False),
        variable("task_type", "Task type", whole.series("runs_total")),
        WINDOW,
    ]
    return dashboard(
        "agent",
        "One agent by task type: its recent runs against its baselines.",
        variables,
        _changes(whole),
        {
            "Now": [[_alerts(whole)], [_blind(whole), _deploys(whole)], evidence],
            "Tools and models, over all task types": _tools_and_models(whole),
            "Baseline against current": baselines,
            "Traffic": traffic,
        },
    )
