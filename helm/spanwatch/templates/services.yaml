{{- include "spanwatch.fillDefaults" . -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "spanwatch.metadata" (list . "" "otlp" nil) | nindent 2 }}
  {{- with .Values.otlp.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.otlp.service.type }}
  selector:
    {{- include "spanwatch.selector" . | nindent 4 }}
  ports:
    - {name: otlp-grpc, port: {{ .Values.otlp.grpcPort }}, targetPort: otlp-grpc, appProtocol: {{ empty .Values.otlp.tls.cert.name | ternary "grpc" "https" }}}
    - {name: otlp-http, port: {{ .Values.otlp.httpPort }}, targetPort: otlp-http, appProtocol: {{ empty .Values.otlp.tls.cert.name | ternary "http" "https" }}}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "spanwatch.metadata" (list . "-web" "web" nil) | nindent 2 }}
  {{- with .Values.web.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.web.service.type }}
  selector:
    {{- include "spanwatch.selector" . | nindent 4 }}
  ports:
    - {name: web, port: {{ .Values.web.port }}, targetPort: web, appProtocol: http}
