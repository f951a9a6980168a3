{{- include "spanwatch.fillDefaults" . -}}
{{- with .Values.ingress }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "spanwatch.metadata" (list $ "-web" "ingress" nil) | nindent 2 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  {{- if or .tls.enabled .tls.secretName }}
  tls:
    - hosts: [{{ .host | quote }}]
      {{- with .tls.secretName }}
      secretName: {{ . | quote }}
      {{- end }}
  {{- end }}
  rules:
    - host: {{ .host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "spanwatch.fullname" $ }}-web, port: {name: web}}
{{- end }}
{{- end }}
