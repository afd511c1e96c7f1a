# Counts words with built-in steps, so it needs no image and no code.
apiVersion: kmr.dev/v1
kind: MapReduceJob
metadata:
  name: wordcount-builtin
spec:
  input:
    paths: ["s3://books/*.txt"]
  output:
    path: s3://results/wordcount-builtin
  map: {builtin: words}
  combine: {builtin: sum}
  reduce: {builtin: sum}
