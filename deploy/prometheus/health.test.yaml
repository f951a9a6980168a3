# promtool test rules deploy/prometheus/*.test.yaml
rule_files: [../../helm/spanwatch/files/prometheus/health.yaml]
evaluation_interval: 1m

tests:
  - name: a restart is not an outage, but a longer stop is
    interval: 1m
    input_series:
      - series: 'up{job="spanwatch", namespace="ops", instance="a"}'
        values: 1 0 0 1 1 0x20
    alert_rule_test:
      - {eval_time: 3m, alertname: SpanwatchDown, exp_alerts: []}
      - {eval_time: 9m, alertname: SpanwatchDown, exp_alerts: []}
      - eval_time: 11m
        alertname: SpanwatchDown
        exp_alerts:
          - exp_labels: {job: spanwatch, namespace: ops, severity: critical}
            exp_annotations:
              summary: "spanwatch is down, so no agent is watched."
              description: Read its log. Exit status 2 names the setting, rule file or state file that stops it.
      - {eval_time: 20m, alertname: SpanwatchWorkerDown, exp_alerts: []}

  - name: a target that is gone is down too, whatever other jobs do
    interval: 1m
    input_series:
      - series: 'up{job="spanwatch", namespace="ops", instance="a"}'
        values: 1 1 stale
      - series: 'up{job="node"}'
        values: 1x20
    alert_rule_test:
      - eval_time: 10m
        alertname: SpanwatchDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "spanwatch is down, so no agent is watched."
              description: Read its log. Exit status 2 names the setting, rule file or state file that stops it.

  - name: one worker of two is only a warning
    interval: 1m
    input_series:
      - series: 'up{job="spanwatch", namespace="ops", instance="a"}'
        values: 1x20
      - series: 'up{job="spanwatch", namespace="ops", instance="b"}'
        values: 0x20
    alert_rule_test:
      - {eval_time: 15m, alertname: SpanwatchDown, exp_alerts: []}
      - eval_time: 15m
        alertname: SpanwatchWorkerDown
        exp_alerts:
          - exp_labels: {job: spanwatch, namespace: ops, severity: warning, instance: b}
            exp_annotations:
              summary: "The spanwatch worker b is down."
              description: The other workers take over its partitions. Read its log, and check its memory limit.

  - name: a worker cannot reach Kafka
    interval: 1m
    input_series:
      - series: 'spanwatch_kafka_connected{job="spanwatch", namespace="ops", instance="a"}'
        values: 1x20
      - series: 'spanwatch_kafka_connected{job="spanwatch", namespace="ops", instance="b"}'
        values: 1x9 0x10
    alert_rule_test:
      - {eval_time: 12m, alertname: SpanwatchKafkaUnreachable, exp_alerts: []}
      - eval_time: 16m
        alertname: SpanwatchKafkaUnreachable
        exp_alerts:
          - exp_labels: {job: spanwatch, namespace: ops, severity: critical}
            exp_annotations:
              summary: "A spanwatch worker cannot reach Kafka."
              description: It refuses spans and delivers no alerts. Its log gives the reason every 30 s.

  - name: the disk fills
    interval: 1m
    input_series:
      - series: 'spanwatch_state_writable{job="spanwatch", namespace="ops", instance="a"}'
        values: 1x5 0x5
    alert_rule_test:
      - {eval_time: 5m, alertname: SpanwatchStateUnwritable, exp_alerts: []}
      - eval_time: 9m
        alertname: SpanwatchStateUnwritable
        exp_alerts:
          - exp_labels: {job: spanwatch, namespace: ops, severity: critical}
            exp_annotations:
              summary: "spanwatch cannot write its state, and refuses spans."
              description: Enlarge the volume, or raise SPANWATCH_MAX_STATE_SIZE.

  - name: a short backlog passes, and a lasting one alerts once for all workers
    interval: 1m
    input_series:
      - series: 'spanwatch_kafka_delay_seconds{job="spanwatch", namespace="ops", instance="a"}'
        values: 1 400 300 1x6 300x15
      - series: 'spanwatch_kafka_delay_seconds{job="spanwatch", namespace="ops", instance="b"}'
        values: 1x9 290x15
    alert_rule_test:
      - {eval_time: 15m, alertname: SpanwatchLagging, exp_alerts: []}
      - eval_time: 21m
        alertname: SpanwatchLagging
        exp_alerts:
          - exp_labels: {job: spanwatch, namespace: ops, severity: warning}
            exp_annotations:
              summary: "spanwatch judges runs 5m 0s late."
              description: Add workers if their CPU is full. Otherwise look for a partition without a leader or an owner.

  - name: senders are turned away, which is not yet dropping
    interval: 1m
    input_series:
      - series: 'spanwatch_otlp_requests_total{job="spanwatch", namespace="ops", instance="a", result="overloaded"}'
        values: 0x10 5+5x30
    alert_rule_test:
      - {eval_time: 15m, alertname: SpanwatchOverloaded, exp_alerts: []}
      - eval_time: 25m
        alertname: SpanwatchOverloaded
        exp_alerts:
          - exp_labels: {job: spanwatch, namespace: ops, severity: warning}
            exp_annotations:
              summary: "spanwatch cannot keep up, and tells senders to retry."
              description: Senders drop spans once their queues are full. Give it more CPU, a faster disk or more workers.
      - {eval_time: 40m, alertname: SpanwatchDroppingSpans, exp_alerts: []}

  - name: one bad request, metrics sent by mistake and ordinary traffic are not dropping
    interval: 1m
    input_series:
      - series: 'spanwatch_otlp_requests_total{job="spanwatch", namespace="ops", instance="a", result="malformed"}'
        values: 0 0 1x30
      - series: 'spanwatch_otlp_requests_total{job="spanwatch", namespace="ops", instance="a", result="unknown_path"}'
        values: 0+9x30
      - series: 'spanwatch_otlp_requests_total{job="spanwatch", namespace="ops", instance="a", result="accepted"}'
        values: 0+9x30
      - series: 'spanwatch_pipeline_events_total{job="spanwatch", namespace="ops", instance="a", event="spans_duplicate"}'
        values: 0+9x30
    alert_rule_test:
      - {eval_time: 18m, alertname: SpanwatchDroppingSpans, exp_alerts: []}

  - name: each way of dropping input is named
    interval: 1m
    input_series:
      - series: 'spanwatch_otlp_requests_total{job="spanwatch", namespace="ops", instance="a", result="too_large"}'
        values: 0+1x30
      - series: 'spanwatch_otlp_records_total{job="spanwatch", namespace="ops", instance="a", result="rejected"}'
        values: 0+1x30
      - series: 'spanwatch_pipeline_events_total{job="spanwatch", namespace="ops", instance="a", event="spans_over_limit"}'
        values: 0+1x30
      - series: 'spanwatch_skipped_inputs_total{job="spanwatch", namespace="ops", instance="a"}'
        values: 0+1x30
      - series: 'spanwatch_kafka_dead_letters_total{job="spanwatch", namespace="ops", instance="a", topic="otlp_spans"}'
        values: 0+1x30
      - series: 'spanwatch_kafka_dead_letters_total{job="spanwatch", namespace="ops", instance="b", topic="otlp_spans"}'
        values: 0+1x30
    alert_rule_test:
      - eval_time: 20m
        alertname: SpanwatchDroppingSpans
        exp_alerts:
          - exp_labels: {job: spanwatch, namespace: ops, severity: warning, cause: too_large}
            exp_annotations:
              summary: "spanwatch keeps dropping input: too_large."
              description: &advice Runs are judged with parts missing, or not at all. Look at its log and its health dashboard.
          - exp_labels: {job: spanwatch, namespace: ops, severity: warning, cause: rejected_records}
            exp_annotations:
              summary: "spanwatch keeps dropping input: rejected_records."
              description: *advice
          - exp_labels: {job: spanwatch, namespace: ops, severity: warning, cause: spans_over_limit}
            exp_annotations:
              summary: "spanwatch keeps dropping input: spans_over_limit."
              description: *advice
          - exp_labels: {job: spanwatch, namespace: ops, severity: warning, cause: skipped_inputs}
            exp_annotations:
              summary: "spanwatch keeps dropping input: skipped_inputs."
              description: *advice
          - exp_labels: {job: spanwatch, namespace: ops, severity: warning, cause: dead_letters}
            exp_annotations:
              summary: "spanwatch keeps dropping input: dead_letters."
              description: *advice

  - name: a few late spans pass, and many alert
    interval: 1m
    input_series:
      - series: 'spanwatch_pipeline_events_total{job="spanwatch", namespace="ops", instance="a", event="spans"}'
        values: 0+100x60
      - series: 'spanwatch_pipeline_events_total{job="spanwatch", namespace="ops", instance="a", event="spans_late"}'
        values: 0+1x20 30+10x40
    alert_rule_test:
      - {eval_time: 20m, alertname: SpanwatchSpansLate, exp_alerts: []}
      - eval_time: 50m
        alertname: SpanwatchSpansLate
        exp_alerts:
          - exp_labels: {job: spanwatch, namespace: ops, severity: warning}
            exp_annotations:
              summary: "10% of spans reach spanwatch after their run has closed."
              description: Raise SPANWATCH_GRACE above the longest delay of your exporters and Collectors.

  - name: retention overtakes the workers
    interval: 1m
    input_series:
      - series: 'spanwatch_kafka_expired_records_total{job="spanwatch", namespace="ops", instance="a", topic="otlp_spans"}'
        values: 0x5 70x5
    alert_rule_test:
      - {eval_time: 5m, alertname: SpanwatchRecordsExpired, exp_alerts: []}
      - eval_time: 7m
        alertname: SpanwatchRecordsExpired
        exp_alerts:
          - exp_labels: {job: spanwatch, namespace: ops, severity: warning, topic: otlp_spans}
            exp_annotations:
              summary: "Kafka removed records of otlp_spans before spanwatch read them."
              description: They are lost. Keep the topic longer, or add workers.

  - name: losses before the first scrape alert for half an hour, also after a restart that counts the same again
    interval: 1m
    input_series:
      - series: 'process_start_time_seconds{job="spanwatch", namespace="ops", instance="a"}'
        values: 0x39 2400x10
      - series: 'spanwatch_kafka_expired_records_total{job="spanwatch", namespace="ops", instance="a", topic="otlp_spans"}'
        values: 19x50
      - series: 'spanwatch_kafka_expired_records_total{job="spanwatch", namespace="ops", instance="a", topic="otlp_logs"}'
        values: 0x50
      - series: 'spanwatch_notifications_dropped_total{job="spanwatch", namespace="ops", instance="a", receiver="slack", reason="receiver_removed"}'
        values: 2x50
    alert_rule_test:
      - eval_time: 1m
        alertname: SpanwatchRecordsExpired
        exp_alerts: &expired
          - exp_labels: {job: spanwatch, namespace: ops, severity: warning, topic: otlp_spans}
            exp_annotations:
              summary: "Kafka removed records of otlp_spans before spanwatch read them."
              description: They are lost. Keep the topic longer, or add workers.
      - eval_time: 1m
        alertname: SpanwatchNotificationsDropped
        exp_alerts:
          - exp_labels: {job: spanwatch, namespace: ops, severity: critical, receiver: slack, reason: receiver_removed}
            exp_annotations:
              summary: "spanwatch gave up on alerts for slack: receiver_removed."
              description: Nobody was told of them there. Look at the status page, then at the receiver's credentials.
      - {eval_time: 35m, alertname: SpanwatchRecordsExpired, exp_alerts: []}
      - {eval_time: 35m, alertname: SpanwatchNotificationsDropped, exp_alerts: []}
      - {eval_time: 41m, alertname: SpanwatchRecordsExpired, exp_alerts: *expired}

  - name: a stuck queue and failing repeats alert, and one failure does not
    interval: 1m
    input_series:
      - series: 'spanwatch_notification_oldest_pending_seconds{job="spanwatch", namespace="ops", instance="a", receiver="slack"}'
        values: 0+60x15
      - series: 'spanwatch_notification_failures_total{job="spanwatch", namespace="ops", instance="a", receiver="alertmanager"}'
        values: 0+1x15
      - series: 'spanwatch_notification_failures_total{job="spanwatch", namespace="ops", instance="a", receiver="webhook"}'
        values: 0x3 1x12
    alert_rule_test:
      - {eval_time: 4m, alertname: SpanwatchNotificationsFailing, exp_alerts: []}
      - eval_time: 9m
        alertname: SpanwatchNotificationsFailing
        exp_alerts:
          - exp_labels: {job: spanwatch, namespace: ops, severity: critical, receiver: slack}
            exp_annotations:
              summary: "spanwatch cannot deliver to slack."
              description: &delivery Alerts wait in its queue. Its log has the cause, and `spanwatch notify test` tries each receiver.
          - exp_labels: {job: spanwatch, namespace: ops, severity: critical, receiver: alertmanager}
            exp_annotations:
              summary: "spanwatch cannot deliver to alertmanager."
              description: *delivery

  - name: a single dropped notification alerts
    interval: 1m
    input_series:
      - series: 'spanwatch_notifications_dropped_total{job="spanwatch", namespace="ops", instance="a", receiver="slack", reason="rejected"}'
        values: 0x5 1x5
    alert_rule_test:
      - {eval_time: 5m, alertname: SpanwatchNotificationsDropped, exp_alerts: []}
      - eval_time: 6m
        alertname: SpanwatchNotificationsDropped
        exp_alerts:
          - exp_labels: {job: spanwatch, namespace: ops, severity: critical, receiver: slack, reason: rejected}
            exp_annotations:
              summary: "spanwatch gave up on alerts for slack: rejected."
              description: Nobody was told of them there. Look at the status page, then at the receiver's credentials.

  - name: refused rules alert until they are mended
    interval: 1m
    input_series:
      - series: 'spanwatch_rules_last_reload_successful{job="spanwatch", namespace="ops", instance="a"}'
        values: 1 0x9 1x5
    alert_rule_test:
      - eval_time: 7m
        alertname: SpanwatchRulesReloadFailed
        exp_alerts:
          - exp_labels: {job: spanwatch, namespace: ops, severity: warning}
            exp_annotations:
              summary: "spanwatch refused its new rules, and keeps the old ones."
              description: It would not start with them. Run `spanwatch rules check` on the files.
      - {eval_time: 12m, alertname: SpanwatchRulesReloadFailed, exp_alerts: []}

  - name: a rule that was always blind is only noted, once, though its agent changes worker
    interval: 1m
    input_series:
      - series: 'spanwatch_detector_blind{job="spanwatch", namespace="ops", instance="a", rule="outcome", missing="outcomes", agent="faq"}'
        values: 1x30 stale
      - series: 'spanwatch_detector_blind{job="spanwatch", namespace="ops", instance="b", rule="outcome", missing="outcomes", agent="faq"}'
        values: _x30 1x40
      - series: 'spanwatch_rule_state{job="spanwatch", namespace="ops", instance="a", rule="tool_calls", state="watching", agent="faq"}'
        values: 1x70
    alert_rule_test:
      - {eval_time: 50m, alertname: SpanwatchDetectorsBlind, exp_alerts: []}
      - eval_time: 65m
        alertname: SpanwatchDetectorsBlind
        exp_alerts:
          - exp_labels: {job: spanwatch, namespace: ops, severity: info, agent: faq, missing: outcomes}
            exp_annotations:
              summary: "1 rule(s) cannot watch faq, whose spans lack outcomes."
              description: The agent's status page names the setting that would cure it. Or turn those rules off for it.
      - {eval_time: 65m, alertname: SpanwatchDetectorsWentBlind, exp_alerts: []}

  - name: a rule that goes blind pages
    interval: 1m
    input_series:
      - series: 'spanwatch_rule_state{job="spanwatch", namespace="ops", instance="a", rule="token_usage", state="watching", agent="faq"}'
        values: 1x9 stale
      - series: 'spanwatch_detector_blind{job="spanwatch", namespace="ops", instance="a", rule="token_usage", missing="tokens", agent="faq"}'
        values: _x10 1x30
    alert_rule_test:
      - {eval_time: 20m, alertname: SpanwatchDetectorsWentBlind, exp_alerts: []}
      - eval_time: 30m
        alertname: SpanwatchDetectorsWentBlind
        exp_alerts:
          - exp_labels: {job: spanwatch, namespace: ops, severity: warning, agent: faq}
            exp_annotations:
              summary: "1 rule(s) that watched faq within the last day are now blind."
              description: Its spans carry less than they did. Look for a change to its instrumentation or to a Collector.

  - name: a detector raises an error
    interval: 1m
    input_series:
      - series: 'spanwatch_rule_state{job="spanwatch", namespace="ops", instance="a", rule="mine", state="failed", agent="faq"}'
        values: 1x10
      - series: 'spanwatch_rule_state{job="spanwatch", namespace="ops", instance="a", rule="silence", state="watching", agent="faq"}'
        values: 1x10
    alert_rule_test:
      - eval_time: 6m
        alertname: SpanwatchDetectorFailed
        exp_alerts:
          - exp_labels: {job: spanwatch, namespace: ops, severity: warning, rule: mine}
            exp_annotations:
              summary: "The rule mine raised an error, and has stopped for 1 agent(s)."
              description: The log has the traceback.

  - name: the weekly drill has not passed for over eight days
    interval: 1m
    input_series:
      - series: 'spanwatch_drill_last_passed_timestamp_seconds{job="spanwatch", namespace="ops", instance="a", agent="faq"}'
        values: -690000x60
    alert_rule_test:
      - {eval_time: 19m, alertname: SpanwatchDrillOverdue, exp_alerts: []}
      - eval_time: 50m
        alertname: SpanwatchDrillOverdue
        exp_alerts:
          - exp_labels: {job: spanwatch, namespace: ops, severity: warning}
            exp_annotations:
              summary: "No drill has passed for 8d 0h 30m 0s."
              description: The path from spans to the pager is unproven. Read the last drill's output.
