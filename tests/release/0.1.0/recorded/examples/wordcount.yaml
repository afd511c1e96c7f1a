# Counts words with a Python mapper and reducer, which speak the Hadoop Streaming protocol.
# It needs the buckets `books` and `results`, and their keys in the Secret `kmr-storage`.
apiVersion: v1
kind: ConfigMap
metadata:
  name: wordcount-scripts
data:
  map.py: |
    import sys
    from collections import Counter

    # Counting before printing keeps the shuffle small. Bytes, so that any encoding works.
    counts = Counter()
    for line in sys.stdin.buffer:
        counts.update(line.split())
    sys.stdout.buffer.writelines(b"%s\t%d\n" % item for item in counts.items())
  reduce.py: |
    import sys
    from itertools import groupby

    # Lines arrive sorted by word.
    records = (line.split(b"\t") for line in sys.stdin.buffer)
    words = 0
    for word, group in groupby(records, key=lambda record: record[0]):
        sys.stdout.buffer.write(b"%s\t%d\n" % (word, sum(int(count) for _, count in group)))
        words += 1
    print(f"reporter:counter:WordCount,DistinctWords,{words}", file=sys.stderr)
---
apiVersion: kmr.dev/v1
kind: MapReduceJob
metadata:
  name: wordcount
spec:
  image: python:3.13-slim
  input:
    paths: ["s3://books/*.txt"]
  output:
    path: s3://results/wordcount
  files:
    - configMap: {name: wordcount-scripts}
  map:
    command: [python3, map.py]
    resources:
      requests: {cpu: 500m, memory: 512Mi}
      limits: {memory: 512Mi}
  reduce:
    command: [python3, reduce.py]
    tasks: 3
    resources:
      requests: {cpu: 250m, memory: 512Mi}
      limits: {memory: 512Mi}
