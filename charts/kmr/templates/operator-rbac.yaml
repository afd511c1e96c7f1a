apiVersion: v1
kind: ServiceAccount
metadata:
  name: kmr-operator
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kmr.labels" . | nindent 4 }}
---
# Cluster-wide, so that a job in a namespace that has not opted in is told so.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kmr-operator
  labels:
    {{- include "kmr.labels" . | nindent 4 }}
rules:
  - apiGroups: [kmr.dev]
    resources: [mapreducejobs]
    verbs: [get, list, watch, patch]
  - apiGroups: [kmr.dev]
    resources: [mapreducejobs/status]
    verbs: [patch, update]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kmr-operator
  labels:
    {{- include "kmr.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kmr-operator}
subjects:
  - {kind: ServiceAccount, name: kmr-operator, namespace: {{ .Release.Namespace | quote }}}
