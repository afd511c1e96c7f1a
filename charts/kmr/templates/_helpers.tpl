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
