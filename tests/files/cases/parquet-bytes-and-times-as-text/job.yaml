apiVersion: kmr.dev/v1
kind: MapReduceJob
metadata: {name: ordinary}
spec:
  input: {paths: [input], format: Parquet, parquet: {binaryAsString: true, timesAsText: true}}
  output: {path: out}
  map: {builtin: identity}
