# Raises each of spanwatch's firing alerts in Prometheus, for teams that pull. With SPANWATCH_ALERTMANAGER_URLS set as
# well, each would page twice.
groups:
  - name: spanwatch-agents
    rules:
      # Dropping the pod's labels and looking back keep it one alert through a restart or a rebalance.
      # Its severity and its rule's labels come with the series.
      - record: spanwatch:alert_firing:recent
        expr: |
          max without (instance, pod, container, endpoint, node) (
            max_over_time(spanwatch_alert_firing{job=~".*spanwatch.*"}[3m])
          )

      # kube-prometheus-stack lets an alert inhibit all less severe ones with its alertname and namespace, of any
      # agent. So an alert that begins during a more severe one takes another name, which it keeps until it ends.
      - alert: SpanwatchAgentWarning
        expr: |
          spanwatch:alert_firing:recent{job=~".*spanwatch.*", severity="warning"}
            and on (namespace) spanwatch:alert_firing:recent{job=~".*spanwatch.*", severity="critical"}
            unless ignoring (alertname, alertstate) ALERTS{alertname="SpanwatchAgentAlert"}
          or spanwatch:alert_firing:recent{job=~".*spanwatch.*"}
            and ignoring (alertname, alertstate) ALERTS{alertname="SpanwatchAgentWarning"}
        annotations: &annotations
          summary: "{{ $labels.rule }} fires for {{ $labels.agent }}{{ with $labels.environment }} in {{ . }}{{ end }}."
          description: The spanwatch status page has the evidence and the traces.
      - alert: SpanwatchAgentNote
        expr: |
          spanwatch:alert_firing:recent{job=~".*spanwatch.*", severity="info"}
            and on (namespace) spanwatch:alert_firing:recent{job=~".*spanwatch.*", severity!="info"}
            unless ignoring (alertname, alertstate) ALERTS{alertname="SpanwatchAgentAlert"}
          or spanwatch:alert_firing:recent{job=~".*spanwatch.*"}
            and ignoring (alertname, alertstate) ALERTS{alertname="SpanwatchAgentNote"}
        annotations: *annotations

      - alert: SpanwatchAgentAlert
        expr: |
          spanwatch:alert_firing:recent{job=~".*spanwatch.*"}
            unless ignoring (alertname, alertstate) ALERTS{alertname=~"SpanwatchAgent(Warning|Note)"}
        annotations: *annotations
