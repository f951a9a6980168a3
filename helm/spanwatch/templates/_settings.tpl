{{/* The daemon's settings, without their prefix. Empty ones are left out later. */}}
{{- define "spanwatch.settings" -}}
OTLP_GRPC_ADDRESS: "{{ .Values.listenHost }}:{{ .Values.otlp.grpcPort }}"
OTLP_HTTP_ADDRESS: "{{ .Values.listenHost }}:{{ .Values.otlp.httpPort }}"
WEB_ADDRESS: "{{ .Values.listenHost }}:{{ .Values.web.port }}"
RULES: /etc/spanwatch/rules
{{- with .Values.notify }}
ALERTMANAGER_URLS: {{ join "," .alertmanager.urls | quote }}
ALERTMANAGER_USERNAME: {{ .alertmanager.username | quote }}
EXTERNAL_URL: {{ include "spanwatch.publicUrl" $ | default (include "spanwatch.webUrl" $) | quote }}
TRACE_URL_TEMPLATE: {{ .traceUrlTemplate | quote }}
{{- if .receivers }}
RECEIVERS: /etc/spanwatch/receivers/receivers.yaml
{{- end }}
{{- end }}
{{- with .Values.kafka }}
{{- if .brokers }}
KAFKA_BROKERS: {{ include "spanwatch.commas" .brokers | quote }}
KAFKA_SPAN_TOPICS: {{ join "," .spanTopics | default "none" | quote }}
KAFKA_LOG_TOPICS: {{ join "," .logTopics | default "none" | quote }}
KAFKA_TOPIC_PREFIX: {{ .topicPrefix | quote }}
KAFKA_GROUP_ID: {{ .groupId | quote }}
KAFKA_TLS: {{ .tls.enabled }}
KAFKA_SASL_MECHANISM: {{ .sasl.mechanism | quote }}
KAFKA_SASL_USERNAME: {{ .sasl.username | quote }}
{{- else }}
DATA_DIR: /var/lib/spanwatch
{{- end }}
{{- end }}
{{- end -}}

{{- define "spanwatch.commas" -}}
{{- kindIs "string" . | ternary . (join "," .) -}}
{{- end -}}

{{/* Each becomes a file, and the setting of that name with _FILE. */}}
{{- define "spanwatch.secrets" -}}
{{- $tls := .Values.otlp.tls -}}
{{- $secrets := dict
  "OTLP_TOKEN" .Values.otlp.token
  "WEB_TOKEN" .Values.web.token
  "WEB_READ_TOKEN" .Values.web.readToken
  "OTLP_TLS_CERT" $tls.cert
  "OTLP_TLS_KEY" (dict "name" ($tls.key.name | default $tls.cert.name) "key" $tls.key.key)
  "ALERTMANAGER_PASSWORD" .Values.notify.alertmanager.password
  "ALERTMANAGER_TOKEN" .Values.notify.alertmanager.token
  "SLACK_WEBHOOK_URL" .Values.notify.slack.webhookUrl
  "PAGERDUTY_ROUTING_KEY" .Values.notify.pagerduty.routingKey
  "WEBHOOK_URL" .Values.notify.webhook.url
  "WEBHOOK_SECRET" .Values.notify.webhook.secret
-}}
{{- if .Values.kafka.brokers -}}
{{- $_ := set $secrets "KAFKA_TLS_CA" .Values.kafka.tls.ca -}}
{{- $_ = set $secrets "KAFKA_TLS_CERT" .Values.kafka.tls.cert -}}
{{- $_ = set $secrets "KAFKA_TLS_KEY" .Values.kafka.tls.key -}}
{{- $_ = set $secrets "KAFKA_SASL_PASSWORD" .Values.kafka.sasl.password -}}
{{- end -}}
{{- include "spanwatch.secretsInUse" $secrets -}}
{{- end -}}

{{/* What the test and the drill need to send spans. Without a CA they trust the certificate itself. */}}
{{- define "spanwatch.senderSecrets" -}}
{{- $tls := .Values.otlp.tls -}}
{{- include "spanwatch.secretsInUse" (dict "OTLP_TOKEN" .Values.otlp.token "SSL_CERT" (empty $tls.ca.name | ternary $tls.cert $tls.ca)) -}}
{{- end -}}

{{- define "spanwatch.rulesData" -}}
{{- with .Values.rules.files -}}
data:
  {{- range $name, $file := . }}
  {{- if $file }}
  {{ $name }}.yaml: {{ kindIs "string" $file | ternary $file (toYaml $file) | toJson }}
  {{- end }}
  {{- end }}
{{- end -}}
{{- end -}}

{{- define "spanwatch.receiversData" -}}
data:
  receivers.yaml: |
    {{- dict "version" 1 "receivers" .Values.notify.receivers | toYaml | nindent 4 }}
{{- end -}}
