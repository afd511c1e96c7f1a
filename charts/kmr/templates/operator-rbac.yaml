apiVersion: v1
kind: ServiceAccount
metadata:
  name: kmr-operator
  namespace: {{ .Release.Namespace | quote }}
  {{- with .Values.workloadIdentity.operatorAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  labels:
    {{- include "kmr.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kmr-leader-election
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kmr.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kmr-operator]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kmr-leader-election
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kmr.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kmr-leader-election}
subjects:
  - {kind: ServiceAccount, name: kmr-operator, namespace: {{ .Release.Namespace | quote }}}
{{- if .Values.rbac.clusterWide }}
---
# Cluster-wide, so that a job in a namespace that has not opted in is told so.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kmr-operator-{{ .Release.Namespace }}
  labels:
    {{- include "kmr.labels" . | nindent 4 }}
rules:
  {{- include "kmr.jobRules" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kmr-operator-{{ .Release.Namespace }}
  labels:
    {{- include "kmr.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kmr-operator-{{ .Release.Namespace }}}
subjects:
  - {kind: ServiceAccount, name: kmr-operator, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
