apiVersion: kmr.dev/v1
kind: MapReduceJob
metadata: {name: ordinary}
spec:
  input: {paths: [input], format: Parquet, columns: [id, cupon]}
  output: {path: out}
  map: {builtin: identity}
  reduce: {builtin: identity, tasks: 1}
