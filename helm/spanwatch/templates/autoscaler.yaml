{{- include "spanwatch.fillDefaults" . -}}
{{- with .Values.autoscaling }}
{{- if .enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "spanwatch.metadata" (list $ "-worker" "daemon" nil) | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "spanwatch.fullname" $ }}-worker}
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    {{- if .targetCPU }}
    # An amount and not a share of the request, since a worker can use one core whatever it requests.
    - type: Resource
      resource: {name: cpu, target: {type: AverageValue, averageValue: {{ .targetCPU | quote }}}}
    {{- end }}
    {{- with .metrics }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  behavior:
    {{- /* Each change moves partitions, and a worker that takes some over is busy for a while. */}}
    {{- $up := dict "stabilizationWindowSeconds" 120 "policies" (list (dict "type" "Pods" "value" 2 "periodSeconds" 120)) }}
    {{- $down := dict "stabilizationWindowSeconds" 900 "policies" (list (dict "type" "Pods" "value" 1 "periodSeconds" 300)) }}
    {{- dict "scaleUp" (.behavior.scaleUp | default $up) "scaleDown" (.behavior.scaleDown | default $down) | toYaml | nindent 4 }}
{{- end }}
{{- end }}
