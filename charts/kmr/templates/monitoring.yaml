{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: kmr-operator
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kmr.labels" . | fromYaml | merge (deepCopy .Values.monitoring.labels) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "kmr.operatorSelector" . | nindent 6 }}
  endpoints:
    # Keeps the label `namespace` as that of the job.
    - {port: http, honorLabels: true}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: kmr
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kmr.labels" . | fromYaml | merge (deepCopy .Values.monitoring.labels) | toYaml | nindent 4 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
