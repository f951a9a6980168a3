# An Alertmanager configuration for production. Rename the teams and mount the secrets, then check a route with:
#   amtool config routes test --config.file=alertmanager.yaml team=payments severity=critical
route:
  receiver: on-call
  # One notification for each fault of an agent, however many of its tenants have it. A higher severity never waits
  # for the next round of a group that has already notified.
  group_by: [alertname, rule, cause, agent, environment, service_namespace, severity, drill]
  group_wait: 30s
  group_interval: 2m
  repeat_interval: 4h
  routes:
    - matchers: ['severity="info"']
      receiver: notes
      repeat_interval: 24h
    # A rule file sets this label: `overrides: [{match: {agent: pay-*}, labels: {team: payments}}]`.
    - matchers: ['team="payments"']
      receiver: payments
      routes:
        # One notification for all the agents that a host, an MCP server, a model or a tool has brought down.
        - &by_dependency
          matchers: ['dependency!=""']
          group_by: [dependency, environment, severity, drill]
    - matchers: ['team="search"']
      receiver: search
      routes: [*by_dependency]
    - *by_dependency

# A critical alert hides a lesser one only for the same agent, team and cause.
inhibit_rules:
  - source_matchers: ['severity="critical"', 'agent!=""', 'dependency!=""']
    target_matchers: ['severity=~"warning|info"']
    equal: [agent, environment, service_namespace, team, split, drill, dependency]
  - source_matchers: ['severity="critical"', 'agent!=""', 'cause!=""']
    target_matchers: ['severity=~"warning|info"']
    equal: [agent, environment, service_namespace, team, split, drill, dependency, detector, cause]

receivers:
  - name: on-call
    pagerduty_configs:
      - &pagerduty
        routing_key_file: /etc/alertmanager/secrets/pagerduty-on-call
        severity: '{{ or .CommonLabels.severity "critical" }}'
        description: >-
          {{ with .GroupLabels.dependency }}{{ . }} ({{ len $.Alerts.Firing }} firing): {{ end }}{{ (index (or .Alerts.Firing .Alerts) 0).Annotations.summary }}
  - name: payments
    pagerduty_configs:
      - <<: *pagerduty
        routing_key_file: /etc/alertmanager/secrets/pagerduty-payments
  - name: search
    pagerduty_configs:
      - <<: *pagerduty
        routing_key_file: /etc/alertmanager/secrets/pagerduty-search
  - name: notes
    slack_configs:
      # Labels and annotations hold an agent's words. Unescaped, they could mention a channel or disguise a link.
      - api_url_file: /etc/alertmanager/secrets/slack-notes
        title: &title '{{ len .Alerts.Firing }} new from spanwatch'
        fallback: *title
        text: >-
          {{ range .Alerts.Firing }}{{ .Annotations.summary | reReplaceAll "&" "&amp;" | reReplaceAll "<" "&lt;" | reReplaceAll ">" "&gt;" }}{{ "\n" }}{{ end }}
