{{- define "spanwatch.name" -}}
{{- .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{/* A CronJob's name may have 52 characters, and ours ends in -drill. */}}
{{- define "spanwatch.fullname" -}}
{{- $name := include "spanwatch.name" . -}}
{{- $full := .Values.fullnameOverride | default (contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name)) -}}
{{- if gt (len $full) 46 -}}
{{- printf "%s-%s" ($full | trunc 39 | trimSuffix "-") ($full | sha256sum | trunc 6) -}}
{{- else -}}
{{- $full -}}
{{- end -}}
{{- end -}}

{{- define "spanwatch.releaseLabels" -}}
app.kubernetes.io/name: {{ include "spanwatch.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* The component keeps the test's and the drill's pods out of the Services. */}}
{{- define "spanwatch.selector" -}}
{{ include "spanwatch.releaseLabels" . }}
app.kubernetes.io/component: daemon
{{- end -}}

{{/* Takes the root, a component and more labels. No label of the user's replaces one that a selector needs. */}}
{{- define "spanwatch.labels" -}}
{{- $root := index . 0 -}}
{{- $own := include "spanwatch.releaseLabels" $root | fromYaml -}}
{{- $_ := set $own "app.kubernetes.io/component" (index . 1) -}}
{{- $_ = set $own "app.kubernetes.io/managed-by" $root.Release.Service -}}
{{- $_ = set $own "helm.sh/chart" (printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_") -}}
{{- merge $own (index . 2 | default dict) ($root.Values.commonLabels | default dict) | toYaml -}}
{{- end -}}

{{/* Takes the root, a suffix for the name, a component and more labels. */}}
{{- define "spanwatch.metadata" -}}
{{- $root := index . 0 -}}
name: {{ include "spanwatch.fullname" $root }}{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "spanwatch.labels" (list $root (index . 2) (index . 3)) | nindent 2 }}
{{- end -}}

{{- define "spanwatch.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end -}}
{{- end -}}

{{- define "spanwatch.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (.Values.serviceAccount.create | ternary (include "spanwatch.fullname" .) "default") -}}
{{- end -}}

{{- define "spanwatch.otlpHost" -}}
{{ include "spanwatch.fullname" . }}.{{ .Release.Namespace }}.svc
{{- end -}}

{{- define "spanwatch.otlpUrl" -}}
{{- if .Values.otlp.tls.cert.name -}}
https://{{ .Values.otlp.tls.host | default (include "spanwatch.otlpHost" .) }}:{{ .Values.otlp.httpPort }}
{{- else -}}
http://{{ include "spanwatch.otlpHost" . }}:{{ .Values.otlp.httpPort }}
{{- end -}}
{{- end -}}

{{- define "spanwatch.webUrl" -}}
http://{{ include "spanwatch.fullname" . }}-web.{{ .Release.Namespace }}.svc:{{ .Values.web.port }}
{{- end -}}

{{/* Where people reach the status page from outside the cluster, if the values tell. */}}
{{- define "spanwatch.publicUrl" -}}
{{- $ingress := .Values.ingress -}}
{{- $routed := list -}}
{{- range .Values.httpRoute.hostnames -}}
{{- if not (hasPrefix "*" .) }}{{ $routed = append $routed . }}{{ end -}}
{{- end -}}
{{- if .Values.notify.externalUrl -}}
{{ .Values.notify.externalUrl }}
{{- else if $ingress.enabled -}}
http{{ if or $ingress.tls.enabled $ingress.tls.secretName }}s{{ end }}://{{ $ingress.host }}
{{- else if and .Values.httpRoute.enabled $routed -}}
{{ .Values.httpRoute.scheme }}://{{ first $routed }}
{{- end -}}
{{- end -}}

{{/* Prometheus's job. The namespace keeps apart two releases of one name. */}}
{{- define "spanwatch.job" -}}
{{ .Release.Namespace }}/{{ include "spanwatch.fullname" . }}
{{- end -}}
