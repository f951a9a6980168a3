{{- include "spanwatch.fillDefaults" . -}}
{{- $secrets := include "spanwatch.senderSecrets" . | fromYaml -}}
apiVersion: v1
kind: Pod
metadata:
  {{- include "spanwatch.metadata" (list . "-test" "test" .Values.podLabels) | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    {{- with .Values.podAnnotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- include "spanwatch.shortLivedPod" . | nindent 2 }}
  containers:
    - name: test
      {{- include "spanwatch.container" . | nindent 6 }}
      command:
        - python
        - -c
        - |
          {{- .Files.Get "files/smoke.py" | trim | nindent 10 }}
      args: [{{ include "spanwatch.webUrl" . | quote }}, {{ include "spanwatch.otlpUrl" . | quote }}]
      env:
        {{- include "spanwatch.env" (list dict $secrets list) | nindent 8 }}
      resources:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {memory: 64Mi}
      volumeMounts:
        {{- include "spanwatch.mounts" $secrets | nindent 8 }}
  volumes:
    {{- include "spanwatch.volumes" $secrets | nindent 4 }}
