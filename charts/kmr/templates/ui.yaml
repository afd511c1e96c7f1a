{{- if .Values.ui.exposed }}
apiVersion: v1
kind: Service
metadata:
  name: kmr-ui
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kmr.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "kmr.operatorSelector" . | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: ui}
{{- end }}
