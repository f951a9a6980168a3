{{- include "spanwatch.fillDefaults" . -}}
{{- if .Values.drill.enabled }}
{{- $secrets := include "spanwatch.senderSecrets" . | fromYaml | merge (dict "WEB_TOKEN" .Values.web.token) }}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "spanwatch.metadata" (list . "-drill" "drill" nil) | nindent 2 }}
spec:
  schedule: {{ .Values.drill.schedule | quote }}
  {{- with .Values.drill.timeZone }}
  timeZone: {{ . | quote }}
  {{- end }}
  concurrencyPolicy: Forbid
  # A drill pages, so it neither starts at a surprising hour nor tries again.
  startingDeadlineSeconds: 1800
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 1800
      template:
        metadata:
          labels:
            {{- include "spanwatch.labels" (list . "drill" .Values.podLabels) | nindent 12 }}
          {{- with .Values.podAnnotations }}
          annotations:
            {{- toYaml . | nindent 12 }}
          {{- end }}
        spec:
          {{- include "spanwatch.shortLivedPod" . | nindent 10 }}
          containers:
            - name: drill
              {{- include "spanwatch.container" . | nindent 14 }}
              args:
                - drill
                - --send
                - {{ print "--endpoint=" (.Values.drill.endpoint | default (include "spanwatch.otlpUrl" .)) | quote }}
                - --url={{ include "spanwatch.webUrl" . }}
                {{- range .Values.drill.faults }}
                - {{ print "--fault=" . | quote }}
                {{- end }}
                {{- range .Values.drill.extraArgs }}
                - {{ . | quote }}
                {{- end }}
              env:
                {{- include "spanwatch.env" (list dict $secrets .Values.drill.extraEnv) | nindent 16 }}
              resources:
                {{- toYaml .Values.drill.resources | nindent 16 }}
              volumeMounts:
                {{- include "spanwatch.mounts" $secrets | nindent 16 }}
          volumes:
            {{- include "spanwatch.volumes" $secrets | nindent 12 }}
{{- end }}
