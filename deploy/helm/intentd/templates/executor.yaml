apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "intentd.name" . }}-recovery-executor
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "intentd.labels" . | nindent 4 }}
{{- with .Values.recoveryExecutor.config }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "intentd.name" $ }}-recovery-executor
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "intentd.labels" $ | nindent 4 }}
data:
  executor.toml: {{ toJson . }}
{{- end }}
