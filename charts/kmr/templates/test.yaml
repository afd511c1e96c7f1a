{{- /* `helm test`. It needs the trial store, since no other is known to the chart. */ -}}
{{- define "kmr.testMetadata" -}}
name: kmr-test
labels:
  {{- include "kmr.labels" . | nindent 2 }}
annotations:
  helm.sh/hook: test
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- if .Values.trialStore.enabled }}
{{- $namespace := first .Values.jobNamespaces -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- include "kmr.testMetadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: {{ quote $namespace }}
  {{- include "kmr.testMetadata" . | nindent 2 }}
rules:
  - apiGroups: [kmr.dev]
    resources: [mapreducejobs]
    verbs: [get, list, watch, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: {{ quote $namespace }}
  {{- include "kmr.testMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kmr-test}
subjects:
  - {kind: ServiceAccount, name: kmr-test, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- include "kmr.testMetadata" . | nindent 2 }}
data:
  job.yaml: |
    apiVersion: kmr.dev/v1
    kind: MapReduceJob
    metadata: {name: kmr-test, namespace: {{ quote $namespace }}}
    spec:
      runToken: revision-{{ .Release.Revision }}
      ttlSecondsAfterFinished: 10
      input: {paths: [s3://books/harbour.txt]}
      output: {path: s3://results/kmr-test, mode: Overwrite}
      map: {builtin: words}
      reduce: {builtin: sum}
---
apiVersion: v1
kind: Pod
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- include "kmr.testMetadata" . | nindent 2 }}
    helm.sh/hook-weight: "1"
spec:
  serviceAccountName: kmr-test
  restartPolicy: Never
  nodeSelector: {kubernetes.io/os: linux}
  affinity:
    {{- include "kmr.affinity" (dict "values" .Values "affinity" dict) | nindent 4 }}
  {{- include "kmr.podSecurity" . | nindent 2 }}
  containers:
    - name: submit
      image: {{ include "kmr.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      command: [/kmr, submit, --wait, /test/job.yaml]
      resources:
        requests: {cpu: 10m, memory: 64Mi}
        limits: {memory: 64Mi}
      volumeMounts:
        - {name: test, mountPath: /test}
      {{- include "kmr.containerSecurity" . | nindent 6 }}
  volumes:
    - {name: test, configMap: {name: kmr-test}}
{{- end }}
