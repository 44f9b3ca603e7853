{{- range $service := list
  (dict "component" "version-resolver" "own" .Values.versionResolver "port" 9471)
  (dict "component" "operation-tracker" "own" .Values.operationTracker "port" 9472)
  (dict "component" "recovery-executor" "own" .Values.recoveryExecutor "port" 9473)
}}
{{- /* With no Deployment, scaling the whole release can't start a service that runs elsewhere. */}}
{{- if ne (toString .own.replicas) "0" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "intentd.name" $ }}-{{ .component }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "intentd.labels" $ | nindent 4 }}
spec:
  replicas: {{ .own.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "intentd.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ .component }}
  template:
    {{- include "intentd.pod" (merge (dict "root" $ "arguments" (list "run" .component)) $service) | trim | nindent 4 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "intentd.name" $ }}-{{ .component }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "intentd.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  # While Kafka or Redis is down no replica is ready, and that must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "intentd.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ .component }}
{{- end }}
{{- end }}
