{{- include "spanwatch.fillDefaults" . -}}
{{- $kafka := .Values.kafka.brokers -}}
{{- $name := include "spanwatch.fullname" . -}}
{{- $secrets := include "spanwatch.secrets" . | fromYaml -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- /* A name for each mode: a Deployment that turns to Recreate during a rollout that is stuck never moves again. */}}
  {{- include "spanwatch.metadata" (list . (empty $kafka | ternary "" "-worker") "daemon" nil) | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicaCount }}
  {{- end }}
  strategy:
    {{- if $kafka }}
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- else }}
    # The old pod holds the state file's lock, so a new one beside it would never become ready.
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "spanwatch.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "spanwatch.labels" (list . "daemon" .Values.podLabels) | nindent 8 }}
      annotations:
        # Receivers are read at start. Rules have no checksum, as they are reloaded.
        checksum/receivers: {{ toJson .Values.notify.receivers | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "spanwatch.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- toYaml .Values.topologySpreadConstraints | nindent 8 }}
      {{- else if $kafka }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "spanwatch.selector" . | nindent 14 }}
      {{- end }}
      {{- with .Values.extraInitContainers }}
      initContainers:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: spanwatch
          {{- include "spanwatch.container" . | nindent 10 }}
          args: [serve]
          env:
            {{- include "spanwatch.env" (list (include "spanwatch.settings" . | fromYaml) $secrets .Values.extraEnv) | nindent 12 }}
          {{- with .Values.extraEnvFrom }}
          envFrom:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: otlp-grpc, containerPort: {{ .Values.otlp.grpcPort }}}
            - {name: otlp-http, containerPort: {{ .Values.otlp.httpPort }}}
            - {name: web, containerPort: {{ .Values.web.port }}}
          {{- range $probe, $path := dict "startupProbe" "/healthz" "livenessProbe" "/healthz" "readinessProbe" "/readyz" }}
          {{ $probe }}:
            httpGet: {path: {{ $path }}, port: web}
            {{- with get $.Values $probe }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
          {{- if $kafka }}
          # Go on taking spans until the Services have dropped this pod.
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
          {{- end }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            {{- include "spanwatch.mounts" $secrets | nindent 12 }}
            # The whole folder: a file mounted by subPath is never updated.
            - {name: rules, mountPath: /etc/spanwatch/rules, readOnly: true}
            {{- if .Values.notify.receivers }}
            - {name: receivers, mountPath: /etc/spanwatch/receivers, readOnly: true}
            {{- end }}
            {{- if not $kafka }}
            - {name: data, mountPath: /var/lib/spanwatch}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
        {{- with .Values.extraContainers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      volumes:
        {{- include "spanwatch.volumes" $secrets | nindent 8 }}
        - name: rules
          configMap: {name: {{ .Values.rules.existingConfigMap | default (print $name "-rules") | quote }}}
        {{- if .Values.notify.receivers }}
        - name: receivers
          configMap: {name: {{ $name }}-receivers}
        {{- end }}
        {{- if not $kafka }}
        - name: data
          {{- if .Values.persistence.enabled }}
          persistentVolumeClaim: {claimName: {{ .Values.persistence.existingClaim | default $name | quote }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
