apiVersion: apps/v1
kind: Deployment
metadata:
  name: kmr-operator
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kmr.labels" . | nindent 4 }}
spec:
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "kmr.operatorSelector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "kmr.operatorSelector" . | nindent 8 }}
    spec:
      serviceAccountName: kmr-operator
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      # By default a lost node would leave every job unattended for five minutes.
      tolerations:
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 15}
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 15}
      containers:
        - name: operator
          image: {{ include "kmr.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/kmr, operator]
          args:
            - --image
            - {{ include "kmr.image" . | quote }}
            - --image-pull-policy
            - {{ .Values.image.pullPolicy }}
            {{- range .Values.jobNamespaces }}
            - --job-namespace
            - {{ quote . }}
            {{- end }}
            {{- range .Values.allowedEndpoints }}
            - --allowed-endpoint
            - {{ quote . }}
            {{- end }}
          env:
            - name: KMR_LOG
              value: {{ quote .Values.logLevel }}
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
