{{- if .Values.init.enabled }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "intentd.name" . }}-init
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "intentd.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  backoffLimit: 3
  activeDeadlineSeconds: 280
  ttlSecondsAfterFinished: 86400
  template:
    {{- $arguments := prepend .Values.init.arguments "init" }}
    {{- include "intentd.pod" (dict "root" . "component" "init" "own" .Values.init "arguments" $arguments) | trim | nindent 4 }}
{{- end }}
