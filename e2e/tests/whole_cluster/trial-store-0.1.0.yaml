{{- if .Values.trialStore.enabled }}
{{- $stored := lookup "v1" "Secret" .Release.Namespace "kmr-trial-store" | dig "data" "password" "" | b64dec }}
{{- $password := $stored | default (randAlphaNum 32) -}}
apiVersion: v1
kind: Secret
metadata:
  name: kmr-trial-store
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kmr.labels" . | nindent 4 }}
data:
  password: {{ b64enc $password }}
{{- range .Values.jobNamespaces }}
---
apiVersion: v1
kind: Secret
metadata:
  name: kmr-storage
  namespace: {{ quote . }}
  labels:
    {{- include "kmr.labels" $ | nindent 4 }}
data:
  AWS_ENDPOINT_URL: {{ include "kmr.trialEndpoint" $ | b64enc }}
  AWS_ACCESS_KEY_ID: {{ b64enc "kmr-trial" }}
  AWS_SECRET_ACCESS_KEY: {{ b64enc $password }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: kmr-trial-store
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kmr.labels" . | nindent 4 }}
data:
  harbour.txt: {{ .Files.Get "files/harbour.txt" | quote }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kmr-trial-store
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kmr.labels" . | nindent 4 }}
spec:
  strategy:
    type: Recreate
  selector:
    matchLabels: {app.kubernetes.io/name: kmr, app.kubernetes.io/component: trial-store}
  template:
    metadata:
      labels: {app.kubernetes.io/name: kmr, app.kubernetes.io/component: trial-store}
      annotations:
        kmr.dev/keys: {{ sha256sum $password | trunc 8 | quote }}
    spec:
      automountServiceAccountToken: false
      {{- include "kmr.podSecurity" . | nindent 6 }}
      containers:
        - name: store
          image: {{ quote .Values.trialStore.image }}
          command: [minio, server, /data/objects]
          env:
            - {name: HOME, value: /data}
            - {name: MC_CONFIG_DIR, value: /data/mc}
            - {name: MINIO_BROWSER, value: "off"}
            - {name: MINIO_UPDATE, value: "off"}
            - {name: MINIO_ROOT_USER, value: kmr-trial}
            - name: MINIO_ROOT_PASSWORD
              valueFrom: {secretKeyRef: {name: kmr-trial-store, key: password}}
            - {name: MC_HOST_trial, value: "http://kmr-trial:$(MINIO_ROOT_PASSWORD)@127.0.0.1:9000"}
          # The pod is not ready until this has ended.
          lifecycle:
            postStart:
              exec:
                command:
                  - sh
                  - -c
                  - |
                    for try in $(seq 120); do
                      mc mb --ignore-existing trial/books trial/results && mc cp /sample/harbour.txt trial/books/ && exit
                      sleep 1
                    done
                    exit 1
          ports:
            - {name: s3, containerPort: 9000}
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 1Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: sample, mountPath: /sample}
          {{- include "kmr.containerSecurity" . | nindent 10 }}
      volumes:
        - {name: data, emptyDir: {sizeLimit: {{ quote .Values.trialStore.size }}}}
        - {name: sample, configMap: {name: kmr-trial-store}}
---
apiVersion: v1
kind: Service
metadata:
  name: kmr-trial-store
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kmr.labels" . | nindent 4 }}
spec:
  selector: {app.kubernetes.io/name: kmr, app.kubernetes.io/component: trial-store}
  ports:
    - {name: s3, port: 9000, targetPort: s3}
{{- end }}
