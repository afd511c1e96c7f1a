# Sorts lines by the bytes before their first tab. The parts, read in name order, are one sorted file.
apiVersion: kmr.dev/v1
kind: MapReduceJob
metadata:
  name: sort
spec:
  input:
    paths: ["s3://books/*.txt"]
  output:
    path: s3://results/sort
  map: {builtin: identity}
  shuffle: {partitioner: TotalOrder}
  reduce:
    builtin: identity
    tasks: 4
