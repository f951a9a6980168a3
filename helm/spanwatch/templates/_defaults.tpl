{{/*
`helm upgrade --reuse-values` takes the installed chart's defaults in place of values.yaml, so each value that came
after 0.1.0 has its default here too. A template that reads one starts by including spanwatch.fillDefaults.
*/}}
{{- define "spanwatch.laterDefaults" -}}
autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 6, targetCPU: 600m, metrics: [], behavior: {}}
check:
  enabled: true
  timeoutSeconds: 240
  podAnnotations: {}
  resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 512Mi}}
notify:
  alertmanager: {username: "", password: {name: "", key: password}, token: {name: "", key: token}}
otlp:
  tls: {cert: {name: "", key: tls.crt}, key: {name: "", key: tls.key}, ca: {name: "", key: ca.crt}, host: ""}
ingress: {enabled: false, className: "", host: "", annotations: {}, tls: {enabled: false, secretName: ""}}
httpRoute: {enabled: false, parentRefs: [], hostnames: [], annotations: {}, scheme: https}
serviceMonitor: {relabelings: [], metricRelabelings: []}
prometheusRule: {alertLabels: {}}
extraInitContainers: []
extraContainers: []
extraObjects: []
{{- end -}}

{{- define "spanwatch.fillDefaults" -}}
{{- include "spanwatch.fill" (list .Values (include "spanwatch.laterDefaults" . | fromYaml)) -}}
{{- end -}}

{{/* Takes values and defaults. Helm's own `merge` would replace a false. */}}
{{- define "spanwatch.fill" -}}
{{- $values := index . 0 -}}
{{- range $key, $default := index . 1 -}}
{{- if not (hasKey $values $key) -}}
{{- $_ := set $values $key $default -}}
{{- else if and (kindIs "map" $default) (kindIs "map" (get $values $key)) -}}
{{- include "spanwatch.fill" (list (get $values $key) $default) -}}
{{- end -}}
{{- end -}}
{{- end -}}
