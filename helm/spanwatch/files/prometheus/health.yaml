# Alerts on spanwatch itself. The chart narrows the job matcher to its release; elsewhere, have `spanwatch` in the
# job's name. Aggregates keep `namespace`, which is Prometheus's label for where spanwatch runs and is often routed on.
groups:
  - name: spanwatch-health
    rules:
      - alert: SpanwatchDown
        expr: |
          max by (job, namespace) (up{job=~".*spanwatch.*"}) == 0
          or absent(up{job=~".*spanwatch.*"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: spanwatch is down, so no agent is watched.
          description: Read its log. Exit status 2 names the setting, rule file or state file that stops it.

      - alert: SpanwatchWorkerDown
        expr: |
          up{job=~".*spanwatch.*"} == 0
          and on (job, namespace) max by (job, namespace) (up{job=~".*spanwatch.*"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The spanwatch worker {{ $labels.instance }} is down.
          description: The other workers take over its partitions. Read its log, and check its memory limit.

      - alert: SpanwatchKafkaUnreachable
        expr: min by (job, namespace) (spanwatch_kafka_connected{job=~".*spanwatch.*"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A spanwatch worker cannot reach Kafka.
          description: It refuses spans and delivers no alerts. Its log gives the reason every 30 s.

      - alert: SpanwatchStateUnwritable
        expr: min by (job, namespace) (spanwatch_state_writable{job=~".*spanwatch.*"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: spanwatch cannot write its state, and refuses spans.
          description: Enlarge the volume, or raise SPANWATCH_MAX_STATE_SIZE.

      - alert: SpanwatchLagging
        expr: max by (job, namespace) (spanwatch_kafka_delay_seconds{job=~".*spanwatch.*"}) > 120
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: spanwatch judges runs {{ $value | humanizeDuration }} late.
          description: Add workers if their CPU is full. Otherwise look for a partition without a leader or an owner.

      - alert: SpanwatchOverloaded
        expr: sum by (job, namespace) (rate(spanwatch_otlp_requests_total{job=~".*spanwatch.*", result="overloaded"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: spanwatch cannot keep up, and tells senders to retry.
          description: Senders drop spans once their queues are full. Give it more CPU, a faster disk or more workers.

      # Only what goes on for a while. Unknown paths are left out, since SDKs also try /v1/metrics.
      - alert: SpanwatchDroppingSpans
        expr: |
          sum by (job, namespace, cause) (
            label_replace(
              rate(spanwatch_otlp_requests_total{job=~".*spanwatch.*", result!~"accepted|overloaded|unknown_path|wrong_method"}[10m]),
              "cause", "$1", "result", "(.*)")
            or label_replace(
              rate(spanwatch_otlp_records_total{job=~".*spanwatch.*", result="rejected"}[10m]),
              "cause", "rejected_records", "", "")
            or label_replace(
              rate(spanwatch_pipeline_events_total{job=~".*spanwatch.*",
                event=~"spans_unreadable|logs_unreadable|spans_over_limit|traces_closed_early|agents_overflow"}[10m]),
              "cause", "$1", "event", "(.*)")
            or label_replace(
              rate(spanwatch_skipped_inputs_total{job=~".*spanwatch.*"}[10m]),
              "cause", "skipped_inputs", "", "")
            or label_replace(
              rate(spanwatch_kafka_dead_letters_total{job=~".*spanwatch.*"}[10m]),
              "cause", "dead_letters", "", "")
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "spanwatch keeps dropping input: {{ $labels.cause }}."
          description: Runs are judged with parts missing, or not at all. Look at its log and its health dashboard.

      - alert: SpanwatchSpansLate
        expr: |
          sum by (job, namespace) (rate(spanwatch_pipeline_events_total{job=~".*spanwatch.*", event="spans_late"}[10m]))
          / sum by (job, namespace) (rate(spanwatch_pipeline_events_total{job=~".*spanwatch.*", event="spans"}[10m]))
          > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of spans reach spanwatch after their run has closed."
          description: Raise SPANWATCH_GRACE above the longest delay of your exporters and Collectors.

      # `increase` misses what a process counted before its first scrape, which is when most records are found gone.
      - alert: SpanwatchRecordsExpired
        expr: |
          sum by (job, namespace, topic) (
            increase(spanwatch_kafka_expired_records_total{job=~".*spanwatch.*"}[30m]) > 0
            or spanwatch_kafka_expired_records_total{job=~".*spanwatch.*"} > 0
              and on (job, namespace, instance) time() - process_start_time_seconds{job=~".*spanwatch.*"} < 1800
          )
        labels: {severity: warning}
        annotations:
          summary: Kafka removed records of {{ $labels.topic }} before spanwatch read them.
          description: They are lost. Keep the topic longer, or add workers.

      # A repeat to Alertmanager that fails leaves nothing in the queue, hence the second part.
      - alert: SpanwatchNotificationsFailing
        expr: |
          max by (job, namespace, receiver) (spanwatch_notification_oldest_pending_seconds{job=~".*spanwatch.*"}) > 60
          or sum by (job, namespace, receiver) (rate(spanwatch_notification_failures_total{job=~".*spanwatch.*"}[3m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: spanwatch cannot deliver to {{ $labels.receiver }}.
          description: Alerts wait in its queue. Its log has the cause, and `spanwatch notify test` tries each receiver.

      # A removed receiver's alerts are dropped at the start, so this too looks at a young process's whole count.
      - alert: SpanwatchNotificationsDropped
        expr: |
          sum by (job, namespace, receiver, reason) (
            increase(spanwatch_notifications_dropped_total{job=~".*spanwatch.*"}[30m]) > 0
            or spanwatch_notifications_dropped_total{job=~".*spanwatch.*"} > 0
              and on (job, namespace, instance) time() - process_start_time_seconds{job=~".*spanwatch.*"} < 1800
          )
        labels: {severity: critical}
        annotations:
          summary: "spanwatch gave up on alerts for {{ $labels.receiver }}: {{ $labels.reason }}."
          description: Nobody was told of them there. Look at the status page, then at the receiver's credentials.

      - alert: SpanwatchRulesReloadFailed
        expr: min by (job, namespace) (spanwatch_rules_last_reload_successful{job=~".*spanwatch.*"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: spanwatch refused its new rules, and keeps the old ones.
          description: It would not start with them. Run `spanwatch rules check` on the files.

      # Many agents never send outcomes or content, so this does not page. The next one does.
      - alert: SpanwatchDetectorsBlind
        expr: |
          count by (job, namespace, agent, environment, service_namespace, missing) (
            max by (job, namespace, agent, environment, service_namespace, missing, rule) (spanwatch_detector_blind{job=~".*spanwatch.*"})
          )
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} rule(s) cannot watch {{ $labels.agent }}, whose spans lack {{ $labels.missing }}."
          description: The agent's status page names the setting that would cure it. Or turn those rules off for it.

      - alert: SpanwatchDetectorsWentBlind
        expr: |
          count by (job, namespace, agent, environment, service_namespace) (
            max by (job, namespace, agent, environment, service_namespace, rule) (spanwatch_detector_blind{job=~".*spanwatch.*"})
            and max by (job, namespace, agent, environment, service_namespace, rule) (
              max_over_time(spanwatch_rule_state{job=~".*spanwatch.*", state=~"watching|firing"}[1d]))
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} rule(s) that watched {{ $labels.agent }} within the last day are now blind."
          description: Its spans carry less than they did. Look for a change to its instrumentation or to a Collector.

      - alert: SpanwatchDetectorFailed
        expr: count by (job, namespace, rule) (spanwatch_rule_state{job=~".*spanwatch.*", state="failed"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The rule {{ $labels.rule }} raised an error, and has stopped for {{ $value }} agent(s).
          description: The log has the traceback.

      - alert: SpanwatchDrillOverdue
        expr: time() - max by (job, namespace) (spanwatch_drill_last_passed_timestamp_seconds{job=~".*spanwatch.*"}) > 8 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No drill has passed for {{ $value | humanizeDuration }}.
          description: The path from spans to the pager is unproven. Read the last drill's output.
