# Specs that use the fields which the examples leave out. They are hashed and never run.
apiVersion: kmr.dev/v1
kind: MapReduceJob
metadata: {name: fields-of-commands}
spec:
  image: busybox:1.37
  imagePullSecrets: [{name: registry}]
  input:
    paths: ["s3://in/{a,b}/*.txt", gs://in/c, az://in/d]
    format: KeyValue
    keySeparator: ","
    delimiter: "|"
    sendKey: true
    recursive: true
    ignoreSubfolders: false
    allowEmpty: true
    hadoopSplits: {blockSize: 64Mi, maps: 4, minSize: 1024, maxSize: 1Gi}
    maxRecordSize: 1Mi
    skipRecordsFrom: 512Ki
    skipHeaderLines: 1
    nearNodes: {zone: a}
    waitForSuccess: true
  output: {path: s3://out/commands, mode: Overwrite, compression: Gzip, separator: ";", lazy: true, format: Text}
  files:
    - {name: a.bin, binaryContent: AAEC}
    - {name: lib, url: s3://code/lib.tgz, extract: true}
  map:
    command: [cat]
    env: [{name: A, value: a}, {name: B, valueFrom: {secretKeyRef: {name: b, key: b}}}]
    envFrom: [{configMapRef: {name: c}}]
    inputSeparator: "="
    successExitCodes: [0, 1]
    maxFailedPercent: 5
    maxAttempts: 2
    maxMemory: 4Gi
    parallelism: 3
    resources: {requests: {cpu: "0.5", memory: 1Gi}, limits: {memory: 1Gi}}
    scratchSize: 10Gi
    speculative: false
    podTemplate:
      metadata: {labels: {team: data}}
      spec:
        tolerations: [{operator: Exists}]
        containers: [{name: worker, volumeMounts: [{name: cache, mountPath: /cache}]}]
        initContainers: [{name: warm, image: "busybox:1.37"}]
        volumes: [{name: cache, emptyDir: {}}]
  combine: {command: [cat], outputKeyFields: 2, outputSeparator: ","}
  shuffle: {separator: ",", fieldSeparator: ",", keyFields: 2, partitioner: KeyFields, partitionBy: "-k1,1", sortBy: "-k2,2nr"}
  reduce:
    command: [cat]
    tasks: 7
    ignoreExitCode: true
    inputSeparator: ","
    outputSeparator: ","
    outputKeyFields: 2
    slowStart: 0.5
    maxAttempts: 3
    podTemplate: {spec: {nodeSelector: {disk: ssd}}}
  properties: {my.limit: "3"}
  storage: {secretName: other, staging: s3://staging/kmr, keepHistory: true}
  appMaster:
    affinity: {}
    maxAttempts: 2
    maxMemory: 1Gi
    nodeSelector: {pool: stable}
    resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 512Mi}}
    tolerations: [{operator: Exists}]
  activeDeadlineSeconds: 3600
  maxTasks: 1000
  mergeShuffle: false
  podReuse: false
  priority: 5
  priorityClassName: batch
  queue: analytics
  runToken: again
  serviceAccountName: etl
  startupTimeout: 20m
  suspend: true
  taskTimeout: 1h
  ttlSecondsAfterFinished: 86400
  uber: false
---
apiVersion: kmr.dev/v1
kind: MapReduceJob
metadata: {name: fields-of-formats}
spec:
  image: example.com/steps
  inputs:
    - {name: table, paths: [s3://in/table], format: Parquet, columns: [id], nearNodes: {zone: a}, map: {native: rows}}
    - {name: events, paths: [s3://in/events], format: JsonLines, splitSize: 16Mi, map: {builtin: grep, grep: {pattern: x}}}
    - {name: sheets, paths: [s3://in/sheets], format: Csv, csv: {header: false}, waitForSuccess: true, map: {builtin: identity}}
    - {name: tasks, paths: [s3://in/tasks], format: NLine, linesPerSplit: 10, map: {command: [cat]}}
    - {name: small, paths: [s3://in/small], format: Combine, map: {builtin: words}}
  output: {path: s3://out/formats, format: JsonLines, compression: Zstd, partitionBy: [dt], maxPartitions: 10}
  map: {parallelism: 2}
  combine: {native: total}
  reduce: {native: total}
  storage: {keepHistory: true}
