# Sorts what teragen wrote, by each line's 10-byte key.
apiVersion: kmr.dev/v1
kind: MapReduceJob
metadata:
  name: terasort
spec:
  input:
    paths: [s3://tera/random]
  output:
    path: s3://tera/sorted
  map: {builtin: identity}
  shuffle: {partitioner: TotalOrder}
  reduce: {builtin: identity}
