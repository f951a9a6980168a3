{{- /*
Checks the new rules, receivers and settings with the new image, before anything of the release changes.
So it has its own ServiceAccount and ConfigMaps, and waits for nothing that the release or an operator may yet create.
*/ -}}
{{- include "spanwatch.fillDefaults" . -}}
{{- /* The images of 0.1 have no `serve --check`. */ -}}
{{- if and .Values.check.enabled (not (regexMatch "^v?0\\.1\\." (.Values.image.tag | default ""))) }}
{{- $name := print (include "spanwatch.fullname" .) "-check" }}
{{- $hook := dict "helm.sh/hook" "pre-install,pre-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $first := merge (dict "helm.sh/hook-weight" "-1") $hook }}
{{- $secrets := include "spanwatch.secrets" . | fromYaml }}
{{- if .Values.serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "spanwatch.metadata" (list . "-check" "check" nil) | nindent 2 }}
  annotations:
    {{- toYaml $first | nindent 4 }}
automountServiceAccountToken: false
{{- end }}
{{- if not .Values.rules.existingConfigMap }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "spanwatch.metadata" (list . "-check-rules" "check" nil) | nindent 2 }}
  annotations:
    {{- toYaml $first | nindent 4 }}
{{ include "spanwatch.rulesData" . }}
{{- end }}
{{- if .Values.notify.receivers }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "spanwatch.metadata" (list . "-check-receivers" "check" nil) | nindent 2 }}
  annotations:
    {{- toYaml $first | nindent 4 }}
{{ include "spanwatch.receiversData" . }}
{{- end }}

{{- /* The daemon's own variables and volumes, with every reference made optional. */}}
{{- $env := include "spanwatch.env" (list (include "spanwatch.settings" . | fromYaml) $secrets .Values.extraEnv) | fromYamlArray }}
{{- $envFrom := .Values.extraEnvFrom | default list | deepCopy }}
{{- $volumes := list }}
{{- $holders := $envFrom }}
{{- range $env }}
{{- $holders = append $holders (.valueFrom | default dict) }}
{{- end }}
{{- range concat (include "spanwatch.volumes" $secrets | fromYamlArray) (.Values.extraVolumes | default list | deepCopy) }}
{{- if or .secret .configMap .projected }}
{{- $holders = concat $holders (list .) (dig "projected" "sources" list .) }}
{{- $volumes = append $volumes . }}
{{- else }}
{{- /* The running daemon may hold a claim, and a driver may serve only the daemon's ServiceAccount. */}}
{{- $volumes = append $volumes (dict "name" .name "emptyDir" dict) }}
{{- end }}
{{- end }}
{{- range $holder := $holders }}
{{- range $kind := list "secret" "secretRef" "secretKeyRef" "configMap" "configMapRef" "configMapKeyRef" }}
{{- with get $holder $kind }}{{ $_ := set . "optional" true }}{{ end }}
{{- end }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "spanwatch.metadata" (list . "-check" "check" nil) | nindent 2 }}
  annotations:
    {{- toYaml $hook | nindent 4 }}
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  activeDeadlineSeconds: {{ .Values.check.timeoutSeconds }}
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      # The check needs no network, and a mesh's sidecar would keep the Job from ending.
      labels:
        {{- include "spanwatch.labels" (list . "check" (merge (dict "sidecar.istio.io/inject" "false") (.Values.podLabels | default dict))) | nindent 8 }}
      annotations:
        {{- merge (dict "linkerd.io/inject" "disabled") .Values.check.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- $pod := include "spanwatch.shortLivedPod" . | fromYaml }}
      {{- if .Values.serviceAccount.create }}{{ $_ := set $pod "serviceAccountName" $name }}{{ end }}
      {{- toYaml $pod | nindent 6 }}
      containers:
        - name: spanwatch
          {{- include "spanwatch.container" . | nindent 10 }}
          args: [serve, --check, --allow-missing]
          env:
            {{- toYaml $env | nindent 12 }}
          {{- with $envFrom }}
          envFrom:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          resources:
            {{- toYaml .Values.check.resources | nindent 12 }}
          volumeMounts:
            {{- include "spanwatch.mounts" $secrets | nindent 12 }}
            - {name: rules, mountPath: /etc/spanwatch/rules, readOnly: true}
            {{- if .Values.notify.receivers }}
            - {name: receivers, mountPath: /etc/spanwatch/receivers, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        {{- toYaml $volumes | nindent 8 }}
        - name: rules
          {{- with .Values.rules.existingConfigMap }}
          configMap: {name: {{ . | quote }}, optional: true}
          {{- else }}
          configMap: {name: {{ $name }}-rules}
          {{- end }}
        {{- if .Values.notify.receivers }}
        - name: receivers
          configMap: {name: {{ $name }}-receivers}
        {{- end }}
{{- end }}
