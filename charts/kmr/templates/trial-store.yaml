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
    {{- with include "kmr.keptTrialStore" . }}
    {{- . | nindent 4 }}
    {{- else }}
    {{- if regexMatch "(^|/)minio([:@]|$)" .Values.trialStore.image }}
    {{- fail "the trial store runs SeaweedFS, but trialStore.image names MinIO; remove that value, and use --reset-then-reuse-values in place of --reuse-values" }}
    {{- end }}
    metadata:
      labels: {app.kubernetes.io/name: kmr, app.kubernetes.io/component: trial-store}
      annotations:
        kmr.dev/keys: {{ sha256sum $password | trunc 8 | quote }}
    spec:
      automountServiceAccountToken: false
      nodeSelector: {kubernetes.io/os: linux}
      {{- include "kmr.podSecurity" . | nindent 6 }}
      containers:
        - name: store
          image: {{ quote .Values.trialStore.image }}
          # The image's own entrypoint would preallocate gigabytes of disk.
          command: [weed, -logtostderr=true, server]
          args:
            - -dir=/data
            # The master, volume server and filer ask for no keys, so they listen only inside the pod.
            - -ip=127.0.0.1
            - -master.telemetry=false
            # Each bucket takes several volumes, which grow as they are filled.
            - -master.volumeSizeLimitMB=1024
            - -volume.max=1000
            - -volume.preStopSeconds=0
            - -s3
            # To a Go program this means every address, IPv6 ones included.
            - -s3.ip.bind=0.0.0.0
            - -s3.port=9000
            - -s3.port.iceberg=0
            - -s3.iam=false
          env:
            - {name: HOME, value: /data}
            - {name: AWS_ACCESS_KEY_ID, value: kmr-trial}
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom: {secretKeyRef: {name: kmr-trial-store, key: password}}
          # The pod is not ready until this has ended.
          lifecycle:
            postStart:
              exec:
                command:
                  - sh
                  - -c
                  - |
                    s3() {
                      path=$1; shift
                      curl -fsS --noproxy '*' --max-time 30 -o /dev/null -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' \
                        --aws-sigv4 aws:amz:us-east-1:s3 --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" \
                        "$@" "http://127.0.0.1:9000/$path"
                    }
                    bucket() { s3 "$1" --head || s3 "$1" -X PUT; }
                    tries=0
                    until bucket books && bucket results && s3 books/harbour.txt -T /sample/harbour.txt; do
                      [ $((tries += 1)) -lt 120 ] || exit 1
                      sleep 1
                    done
          ports:
            - {name: s3, containerPort: 9000}
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 1Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: sockets, mountPath: /tmp}
            - {name: sample, mountPath: /sample}
          {{- include "kmr.containerSecurity" . | nindent 10 }}
      volumes:
        - {name: data, emptyDir: {sizeLimit: {{ quote .Values.trialStore.size }}}}
        - {name: sockets, emptyDir: {}}
        - {name: sample, configMap: {name: kmr-trial-store}}
    {{- end }}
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
---
# Beside its S3 port, SeaweedFS opens a gRPC port for its own parts, which no other pod needs.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: kmr-trial-store
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kmr.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: kmr, app.kubernetes.io/component: trial-store}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 9000}]
{{- end }}
