# Counts words: kmr run manifests/examples/python/wordcount.yaml
apiVersion: kmr.dev/v1
kind: MapReduceJob
metadata: {name: wordcount}
spec:
  files: [{url: wordcount.py}]
  input: {paths: [orchard.txt]}
  output: {path: out/wordcount, mode: Overwrite}
  map: {python: "wordcount.py:words"}
  combine: {builtin: sum}
  reduce: {builtin: sum}
