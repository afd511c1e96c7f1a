{{- $identity := ternary .Values.workloadIdentity dict (not (empty .Values.workloadIdentity.stagingRoot)) -}}
{{- $identityEnv := deepCopy ($identity.env | default dict) -}}
{{- /* kmr never guesses where a metadata server is, and GKE, unlike the other clouds, tells a pod nothing. */ -}}
{{- if and (hasPrefix "gs://" ($identity.stagingRoot | default "")) (not (hasKey $identityEnv "GCE_METADATA_HOST")) -}}
{{- $_ := set $identityEnv "GCE_METADATA_HOST" "metadata.google.internal" -}}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kmr-operator
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kmr.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "kmr.operatorSelector" . | nindent 6 }}
  template:
    metadata:
      annotations:
        # Here, because Kustomize can rewrite an annotation along with the image, but not an argument.
        kmr.dev/image: {{ include "kmr.image" . | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      labels:
        {{- include "kmr.operatorSelector" . | nindent 8 }}
        {{- with $identity.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: kmr-operator
      {{- include "kmr.podSecurity" . | nindent 6 }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      nodeSelector:
        {{- merge (dict) (.Values.nodeSelector | default dict) (dict "kubernetes.io/os" "linux") | toYaml | nindent 8 }}
      # By default a replica on a lost node would be replaced only after five minutes.
      tolerations:
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 15}
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 15}
        {{- with .Values.tolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      affinity:
        {{- $affinity := .Values.affinity | default (include "kmr.spreadReplicas" . | fromYaml) }}
        {{- include "kmr.affinity" (dict "values" .Values "affinity" $affinity) | nindent 8 }}
      containers:
        - name: operator
          image: {{ include "kmr.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/kmr, operator]
          args:
            - --image=$(KMR_IMAGE)
            - --image-pull-policy={{ .Values.image.pullPolicy }}
            {{- range .Values.image.pullSecrets }}
            - {{ printf "--image-pull-secret=%s" . | quote }}
            {{- end }}
            {{- range .Values.image.architectures }}
            - --image-arch={{ . }}
            {{- end }}
            {{- with .Values.pythonImage }}
            - {{ printf "--python-image=%s" . | quote }}
            {{- end }}
            {{- if ne (include "kmr.user" .) "65532" }}
            - --run-as-user={{ include "kmr.user" . }}
            {{- end }}
            {{- range .Values.jobNamespaces }}
            - --job-namespace={{ . }}
            {{- end }}
            {{- if not .Values.rbac.clusterWide }}
            - --namespaced
            {{- end }}
            - --max-running-jobs={{ int .Values.maxRunningJobs }}
            {{- range $namespace, $cap := .Values.maxRunningJobsIn }}
            - {{ printf "--max-running-jobs-in=%s=%d" $namespace (int $cap) | quote }}
            {{- end }}
            {{- range .Values.allowedEndpoints }}
            - {{ printf "--allowed-endpoint=%s" . | quote }}
            {{- end }}
            {{- if and .Values.allowedEndpoints .Values.trialStore.enabled }}
            - --allowed-endpoint={{ include "kmr.trialEndpoint" . }}
            {{- end }}
            {{- if .Values.ui.exposed }}
            - --ui-listen=0.0.0.0:8082
            {{- end }}
            {{- with .Values.ui.url }}
            - {{ printf "--ui-url=%s" . | quote }}
            {{- end }}
            {{- with $identity.stagingRoot }}
            - {{ printf "--identity-root=%s" . | quote }}
            {{- end }}
            {{- range $name, $value := $identityEnv }}
            - {{ printf "--identity-env=%s=%s" $name $value | quote }}
            {{- end }}
            {{- range $name, $value := $identity.podLabels }}
            - {{ printf "--identity-label=%s=%s" $name $value | quote }}
            {{- end }}
          env:
            - name: KMR_IMAGE
              valueFrom: {fieldRef: {fieldPath: "metadata.annotations['kmr.dev/image']"}}
            - name: KMR_LOG
              value: {{ quote .Values.logLevel }}
            - name: KMR_LOG_FORMAT
              value: {{ .Values.logFormat }}
            {{- range $name, $value := $identityEnv }}
            - name: {{ quote $name }}
              value: {{ quote $value }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            {{- if .Values.ui.exposed }}
            - {name: ui, containerPort: 8082}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- include "kmr.containerSecurity" . | nindent 10 }}
---
apiVersion: v1
kind: Service
metadata:
  name: kmr-operator
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kmr.labels" . | nindent 4 }}
    app.kubernetes.io/component: operator
spec:
  selector:
    {{- include "kmr.operatorSelector" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: kmr-operator
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kmr.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "kmr.operatorSelector" . | nindent 6 }}
