# Rewrites a table of many small Parquet files as a few large ones for each day, sorted so that readers can skip rows.
# It has no step, so every column keeps its type. One that older files lack is null in their rows.
apiVersion: kmr.dev/v1
kind: MapReduceJob
metadata:
  name: compact
spec:
  input:
    paths: [s3://landing/clicks]
    format: Parquet
    hivePartitions: true
  shuffle:
    by: [day]
    orderBy: [visitor, clicked]
  output:
    path: s3://lake/clicks
    mode: OverwritePartitions
    format: Parquet
    compression: Zstd
    partitionBy: [day]
    maxFileSize: 512Mi
