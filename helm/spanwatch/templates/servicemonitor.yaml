{{- include "spanwatch.fillDefaults" . -}}
{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "spanwatch.metadata" (list . "" "monitoring" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "spanwatch.releaseLabels" . | nindent 6 }}
      app.kubernetes.io/component: web
  endpoints:
    - port: web
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
      scrapeTimeout: {{ .Values.serviceMonitor.scrapeTimeout }}
      {{- if .Values.web.readToken.name }}
      authorization:
        credentials: {{ toJson .Values.web.readToken }}
      {{- end }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ include "spanwatch.job" . | quote }}}
        {{- with .Values.serviceMonitor.relabelings }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.serviceMonitor.metricRelabelings }}
      metricRelabelings:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
