{{- include "spanwatch.fillDefaults" . -}}
{{- /* Values that pass the schema one by one, but cannot work together. */ -}}
{{- if and (not .Values.kafka.brokers) (gt (int .Values.replicaCount) 1) -}}
{{- fail "replicaCount above 1 needs kafka.brokers: the embedded daemon keeps its state in one SQLite file, and replicas would each see only a part of every run" -}}
{{- end -}}
{{- range .Values.extraEnv -}}
{{- if eq .name "SPANWATCH_KAFKA_BROKERS" -}}
{{- fail "set kafka.brokers, not SPANWATCH_KAFKA_BROKERS in extraEnv: the chart must know which mode it deploys" -}}
{{- end -}}
{{- end -}}
{{- if and .Values.rules.files .Values.rules.existingConfigMap -}}
{{- fail "set rules.files or rules.existingConfigMap, not both" -}}
{{- end -}}
{{- if and .Values.drill.enabled (not .Values.web.token.name) -}}
{{- fail "drill.enabled needs web.token.name, since only a caller with that token can end a drill: kubectl create secret generic spanwatch-web --from-literal=token=$(openssl rand -hex 24)" -}}
{{- end -}}
{{- if and .Values.prometheusRule.enabled (not .Values.serviceMonitor.enabled) (not .Values.prometheusRule.selector) -}}
{{- fail "prometheusRule.enabled needs serviceMonitor.enabled or prometheusRule.selector, or SpanwatchDown would never find its target" -}}
{{- end -}}
{{- with .Values.autoscaling -}}
{{- if and .enabled (not $.Values.kafka.brokers) -}}
{{- fail "autoscaling.enabled needs kafka.brokers: the embedded daemon is one pod" -}}
{{- else if and .enabled (gt (int .minReplicas) (int .maxReplicas)) -}}
{{- fail "autoscaling.minReplicas is above autoscaling.maxReplicas" -}}
{{- else if and .enabled (not .targetCPU) (not .metrics) -}}
{{- fail "autoscaling.enabled needs autoscaling.targetCPU or autoscaling.metrics" -}}
{{- end -}}
{{- end -}}
{{- if and .Values.ingress.enabled (not .Values.ingress.host) -}}
{{- fail "ingress.enabled needs ingress.host" -}}
{{- end -}}
{{- if and .Values.httpRoute.enabled (not .Values.httpRoute.parentRefs) -}}
{{- fail "httpRoute.enabled needs httpRoute.parentRefs, which name the Gateway" -}}
{{- end -}}
{{- with .Values.otlp.tls -}}
{{- if and (not .cert.name) (or .key.name .ca.name .host) -}}
{{- fail "otlp.tls needs otlp.tls.cert.name" -}}
{{- end -}}
{{- end -}}
{{- with .Values.notify.alertmanager -}}
{{- if or (ne (empty .username) (empty .password.name)) (and .username .token.name) -}}
{{- fail "under notify.alertmanager, set username with password.name, or token.name, or neither" -}}
{{- end -}}
{{- end -}}
{{- /* The hook passes over a variable that is not set, since its Secret may be still to come. */ -}}
{{- if and .Values.check.enabled (not .Values.extraEnvFrom) -}}
{{- $declared := list -}}
{{- range .Values.extraEnv }}{{ $declared = append $declared .name }}{{ end -}}
{{- range $receiver := .Values.notify.receivers -}}
{{- range $notifier := omit $receiver "match" -}}
{{- range $secret := kindIs "map" $notifier | ternary $notifier dict -}}
{{- $variable := kindIs "map" $secret | ternary $secret dict | dig "env" "" -}}
{{- if and $variable (not (has $variable $declared)) -}}
{{- fail (printf "the receiver %v names the variable %v, which is not in extraEnv" $receiver.name $variable) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- end -}}
