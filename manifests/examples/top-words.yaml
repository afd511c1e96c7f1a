# Finds the most frequent words, in two stages. For more of them: kmr submit top-words.yaml --set top=100
apiVersion: kmr.dev/v1
kind: MapReduceJob
metadata:
  name: top-words
spec:
  image: busybox:1.37
  parameters: {top: "10"}
  stages:
    - name: count
      input:
        paths: ["s3://books/*.txt"]
      map: {builtin: words}
      combine: {builtin: sum}
      reduce: {builtin: sum}
    - name: top
      input: {stage: count}
      shuffle: {keyFields: 2, sortBy: "-k2,2nr -k1,1"}
      reduce:
        command: [sh, -c, 'head -n "$TOP"']
        env: [{name: TOP, value: $(top)}]
        mayStopReading: true
        tasks: 1
      output:
        path: s3://results/top-words
        mode: Overwrite
