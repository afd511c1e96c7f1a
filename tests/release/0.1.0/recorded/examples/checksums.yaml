# Tests each archive, and lists the SHA-256 of those that are sound. `skipped` in _SUCCESS lists the others.
apiVersion: kmr.dev/v1
kind: MapReduceJob
metadata:
  name: checksums
spec:
  image: busybox:1.37
  input:
    paths: [s3://archives/files]
    format: WholeFile
    maxFilesPerSplit: 100
    maxFailedFiles: 10
  output:
    path: s3://results/checksums
  map:
    command:
      - sh
      - -ec
      - |
        printf '%s\t%s\n' "$KMR_INPUT_URL" "$(sha256sum <"$KMR_INPUT_FILE" | cut -c1-64)"
        gzip -t "$KMR_INPUT_FILE"
    parallelism: 4
  reduce: {builtin: identity, tasks: 1}
