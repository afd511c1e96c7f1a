# Gives each document a vector of its meaning: kmr run manifests/examples/python/embed.yaml
# The first run downloads the packages, and a model of 90 MB. To use a copy of your own: --set model=/models/minilm
apiVersion: kmr.dev/v1
kind: MapReduceJob
metadata: {name: embed}
spec:
  parameters: {model: Xenova/all-MiniLM-L6-v2}
  properties: {model: $(model)}
  packages:
    - onnxruntime==1.32.0; python_version >= "3.11"
    - onnxruntime==1.19.2; python_version < "3.11"
    - tokenizers==0.22.2
    - huggingface_hub==1.8.0
  files: [{url: embed.py}]
  input: {paths: [corpus.jsonl], format: JsonLines}
  output: {path: out/embed, format: JsonLines, mode: Overwrite}
  map:
    python: "embed.py:Embed"
    batchSize: 32
    # Without this, onnxruntime reports its use to its makers.
    env: [{name: ORT_DISABLE_TELEMETRY, value: "1"}]
