{{- include "spanwatch.fillDefaults" . -}}
{{- range .Values.extraObjects }}
---
{{- /* Only text is a template, so that an object can hold the braces of Prometheus or External Secrets. */}}
{{- if kindIs "string" . }}
{{ tpl . $ }}
{{- else }}
{{ toYaml . }}
{{- end }}
{{- end }}
