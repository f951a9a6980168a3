# promtool test rules deploy/prometheus/*.test.yaml
rule_files: [../../helm/spanwatch/files/prometheus/agents.yaml]
evaluation_interval: 1m

tests:
  - name: an alert keeps its labels and stays one alert while it moves to another pod, then ends
    interval: 1m
    input_series:
      - series: 'spanwatch_alert_firing{job="spanwatch", namespace="ops", instance="a", pod="a", agent="support", environment="prod", rule="retry_storm", severity="critical", team="payments"}'
        values: _x2 1x3 stale
      - series: 'spanwatch_alert_firing{job="spanwatch", namespace="ops", instance="b", pod="b", agent="support", environment="prod", rule="retry_storm", severity="critical", team="payments"}'
        values: _x8 1x3 stale
    alert_rule_test:
      - {eval_time: 1m, alertname: SpanwatchAgentAlert, exp_alerts: []}
      - eval_time: 7m
        alertname: SpanwatchAgentAlert
        exp_alerts:
          - exp_labels: {job: spanwatch, namespace: ops, severity: critical, agent: support, environment: prod, rule: retry_storm, team: payments}
            exp_annotations:
              summary: "retry_storm fires for support in prod."
              description: The spanwatch status page has the evidence and the traces.
      - eval_time: 8m
        alertname: SpanwatchAgentAlert
        exp_alerts:
          - exp_labels: {job: spanwatch, namespace: ops, severity: critical, agent: support, environment: prod, rule: retry_storm, team: payments}
            exp_annotations:
              summary: "retry_storm fires for support in prod."
              description: The spanwatch status page has the evidence and the traces.
      - {eval_time: 15m, alertname: SpanwatchAgentAlert, exp_alerts: []}

  - name: an alert that begins during a more severe one has a name that it cannot inhibit, and none changes its name
    interval: 1m
    input_series:
      - series: 'spanwatch_alert_firing{job="spanwatch", namespace="ops", agent="early", rule="r", severity="warning"}'
        values: 1x20
      - series: 'spanwatch_alert_firing{job="spanwatch", namespace="ops", agent="billing", rule="r", severity="critical"}'
        values: _x2 1x3 stale
      - series: 'spanwatch_alert_firing{job="spanwatch", namespace="ops", agent="support", rule="r", severity="warning"}'
        values: _x2 1x12 stale
      - series: 'spanwatch_alert_firing{job="spanwatch", namespace="ops", agent="search", rule="r", severity="info"}'
        values: _x4 1x3 stale
    alert_rule_test:
      - eval_time: 4m
        alertname: SpanwatchAgentAlert
        exp_alerts:
          - &early
            exp_labels: {job: spanwatch, namespace: ops, agent: early, rule: r, severity: warning}
            exp_annotations: {summary: r fires for early., description: &text The spanwatch status page has the evidence and the traces.}
          - exp_labels: {job: spanwatch, namespace: ops, agent: billing, rule: r, severity: critical}
            exp_annotations: {summary: r fires for billing., description: *text}
      - eval_time: 4m
        alertname: SpanwatchAgentNote
        exp_alerts:
          - exp_labels: {job: spanwatch, namespace: ops, agent: search, rule: r, severity: info}
            exp_annotations: {summary: r fires for search., description: *text}
      - eval_time: 2m
        alertname: SpanwatchAgentWarning
        exp_alerts: &support
          - exp_labels: {job: spanwatch, namespace: ops, agent: support, rule: r, severity: warning}
            exp_annotations: {summary: r fires for support., description: *text}
      - {eval_time: 13m, alertname: SpanwatchAgentWarning, exp_alerts: *support}
      - {eval_time: 13m, alertname: SpanwatchAgentAlert, exp_alerts: [*early]}
      - {eval_time: 19m, alertname: SpanwatchAgentWarning, exp_alerts: []}
