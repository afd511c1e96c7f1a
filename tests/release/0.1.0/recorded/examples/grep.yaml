# Keeps the lines that match. With no reduce step, each map task writes one part.
apiVersion: kmr.dev/v1
kind: MapReduceJob
metadata:
  name: grep
spec:
  input:
    paths: ["s3://books/*.txt"]
  output:
    path: s3://results/grep
  map:
    builtin: grep
    grep: {pattern: "[Ww]hale"}
