{{/* What the daemon, the check, the drill and the test have in common. */}}
{{- define "spanwatch.pod" -}}
serviceAccountName: {{ include "spanwatch.serviceAccount" . }}
automountServiceAccountToken: false
# A Service named spanwatch would put SPANWATCH_PORT and the like among the settings.
enableServiceLinks: false
securityContext:
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
{{- with get $.Values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- end -}}

{{/* Anti-affinity that keeps workers apart could leave no node for the check, the drill and the test. */}}
{{- define "spanwatch.shortLivedPod" -}}
{{ include "spanwatch.pod" . }}
{{- with omit (.Values.affinity | default dict) "podAntiAffinity" }}
affinity:
  {{- toYaml . | nindent 2 }}
{{- end }}
restartPolicy: Never
{{- end -}}

{{- define "spanwatch.container" -}}
image: {{ include "spanwatch.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  {{- toYaml .Values.securityContext | nindent 2 }}
{{- end -}}

{{/* Takes a dict from a setting's name to a Secret's name and key, and keeps those that are set. */}}
{{- define "spanwatch.secretsInUse" -}}
{{- range $setting, $secret := . }}
{{- if $secret.name }}
{{- $_ := required (printf "the Secret %s is given without a key" $secret.name) $secret.key }}
{{ $setting }}: {{ toJson $secret }}
{{- end }}
{{- end }}
{{- end -}}

{{/* Takes settings, secrets in use, and the user's own variables, which replace ours. */}}
{{- define "spanwatch.env" -}}
{{- $settings := deepCopy (index . 0) -}}
{{- range $setting, $_ := index . 1 -}}
{{- $_ := set $settings (printf "%s_FILE" $setting) (printf "/etc/spanwatch/secrets/%s" (lower $setting)) -}}
{{- end -}}
{{- $theirs := list -}}
{{- range index . 2 }}{{ $theirs = append $theirs .name }}{{ end -}}
{{- $env := list -}}
{{- range $setting, $value := $settings -}}
{{- /* That one is OpenSSL's own. */ -}}
{{- $name := eq $setting "SSL_CERT_FILE" | ternary $setting (print "SPANWATCH_" $setting) -}}
{{- if and $value (not (has $name $theirs)) }}{{ $env = append $env (dict "name" $name "value" (toString $value)) }}{{ end -}}
{{- end -}}
{{- concat $env (index . 2 | default list) | default list | toYaml -}}
{{- end -}}

{{/* This and the next take the secrets in use. */}}
{{- define "spanwatch.mounts" -}}
- {name: tmp, mountPath: /tmp}
{{- if . }}
- {name: secrets, mountPath: /etc/spanwatch/secrets, readOnly: true}
{{- end }}
{{- end -}}

{{- define "spanwatch.volumes" -}}
- name: tmp
  emptyDir: {}
{{- if . }}
- name: secrets
  projected:
    sources:
      {{- range $setting, $secret := . }}
      - secret:
          name: {{ $secret.name | quote }}
          items: [{key: {{ $secret.key | quote }}, path: {{ lower $setting }}}]
      {{- end }}
{{- end }}
{{- end -}}
