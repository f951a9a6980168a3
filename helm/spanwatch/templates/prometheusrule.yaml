{{- include "spanwatch.fillDefaults" . -}}
{{- if .Values.prometheusRule.enabled }}
{{- $selector := .Values.prometheusRule.selector | default (printf "job=%q, namespace=%q" (include "spanwatch.job" .) .Release.Namespace) }}
{{- $groups := list }}
{{- range .Values.prometheusRule.agentAlerts | ternary (list "health" "agents") (list "health") }}
{{- $text := $.Files.Get (printf "files/prometheus/%s.yaml" .) | replace "job=~\".*spanwatch.*\"" $selector }}
{{- $groups = concat $groups (fromYaml $text).groups }}
{{- end }}
{{- range (first $groups).rules }}
{{- $_ := merge .labels $.Values.prometheusRule.alertLabels }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "spanwatch.metadata" (list . "" "monitoring" .Values.prometheusRule.labels) | nindent 2 }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
