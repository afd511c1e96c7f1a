# Counts words, and then ranks them, the most frequent first. The second job starts when the first has succeeded.
apiVersion: kmr.dev/v1
kind: MapReduceJob
metadata:
  name: count
spec:
  input:
    paths: ["s3://books/*.txt"]
  output:
    path: s3://results/count
  map: {builtin: words}
  combine: {builtin: sum}
  reduce: {builtin: sum}
---
apiVersion: kmr.dev/v1
kind: MapReduceJob
metadata:
  name: rank
spec:
  dependsOn: [{name: count}]
  input:
    paths: [s3://results/count]
  output:
    path: s3://results/rank
  map: {builtin: identity}
  shuffle: {keyFields: 2, sortBy: "-k2,2nr -k1,1"}
  reduce: {builtin: identity, tasks: 1}
