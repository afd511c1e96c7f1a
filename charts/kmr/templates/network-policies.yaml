{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: kmr-operator
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kmr.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "kmr.operatorSelector" . | nindent 6 }}
  policyTypes: [Ingress]
  {{- with .Values.networkPolicy.operatorFrom }}
  ingress:
    - ports: [{port: http}, {port: ui}]
      from:
        {{- toYaml . | nindent 8 }}
  {{- end }}
{{- range .Values.jobNamespaces }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: kmr-jobs
  namespace: {{ quote . }}
  labels:
    {{- include "kmr.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchExpressions: [{key: kmr.dev/role, operator: Exists}]
  policyTypes: [Ingress{{ if $.Values.networkPolicy.jobEgress }}, Egress{{ end }}]
  ingress:
    # Only an AppMaster has a port of this name.
    - ports: [{port: workers}]
      from:
        - podSelector:
            matchExpressions: [{key: kmr.dev/role, operator: Exists}]
  {{- with $.Values.networkPolicy.jobEgress }}
  egress:
    - ports: [{port: 7470}]
      to:
        - podSelector:
            matchLabels: {kmr.dev/role: appmaster}
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
