{{- if not .Values.rules.existingConfigMap }}
# There even when empty, so that the first rule needs no restart either.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "spanwatch.metadata" (list . "-rules" "daemon" nil) | nindent 2 }}
{{ include "spanwatch.rulesData" . }}
{{- end }}
{{- if .Values.notify.receivers }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "spanwatch.metadata" (list . "-receivers" "daemon" nil) | nindent 2 }}
{{ include "spanwatch.receiversData" . }}
{{- end }}
