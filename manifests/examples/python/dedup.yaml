# Removes exact and near duplicates from a corpus: kmr run manifests/examples/python/dedup.yaml
# Each input line is a JSON object with a "text". Of each set of similar documents, the longest is kept.
apiVersion: kmr.dev/v1
kind: MapReduceJob
metadata: {name: dedup}
spec:
  files: [{url: dedup.py}]
  stages:
    - name: exact
      input: {paths: [corpus.jsonl], format: JsonLines}
      map: {python: "dedup.py:by_name"}
      reduce: {python: "dedup.py:first_copy"}
    - name: similar
      input: {stage: exact}
      map: {python: "dedup.py:bands"}
      shuffle: {groupFields: 1}
      reduce: {python: "dedup.py:link_bucket"}
    - name: components
      input: {stage: similar}
      map: {python: "dedup.py:both_ways"}
      shuffle: {groupFields: 1}
      reduce: {python: "dedup.py:relink"}
      repeat: {whileCounter: Dedup/Unsettled, maxRounds: 200}
    - name: keep
      inputs:
        - {name: duplicates, stage: components, map: {python: "dedup.py:tag_duplicate"}}
        - {name: documents, stage: exact, map: {python: "dedup.py:tag_document"}}
      shuffle: {groupFields: 1}
      reduce: {python: "dedup.py:unless_duplicate"}
      output: {path: out/dedup, format: JsonLines, mode: Overwrite}
