{{- define "kmr.labels" -}}
app.kubernetes.io/name: kmr
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "kmr.operatorSelector" -}}
app.kubernetes.io/name: kmr
app.kubernetes.io/component: operator
{{- end }}

{{- define "kmr.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "kmr.podSecurity" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "kmr.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{- define "kmr.jobRules" -}}
- apiGroups: [kmr.dev]
  resources: [mapreducejobs]
  verbs: [get, list, watch, patch]
- apiGroups: [kmr.dev]
  resources: [cronmapreducejobs]
  verbs: [get, list, watch]
- apiGroups: [kmr.dev]
  resources: [mapreducejobs/status, cronmapreducejobs/status]
  verbs: [patch, update]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create, patch]
{{- end }}

{{- define "kmr.trialEndpoint" -}}
http://kmr-trial-store.{{ .Release.Namespace }}.svc:9000
{{- end }}
