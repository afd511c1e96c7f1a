# Runs without a cluster: kmr run manifests/examples/local/wordcount.yaml
# Relative paths start at this file's folder.
apiVersion: kmr.dev/v1
kind: MapReduceJob
metadata:
  name: wordcount
spec:
  input:
    paths: [harbour.txt]
  output:
    path: out/wordcount
    mode: Overwrite
  map: {builtin: words}
  combine: {builtin: sum}
  reduce: {builtin: sum}
