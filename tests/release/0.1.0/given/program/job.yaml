apiVersion: kmr.dev/v1
kind: MapReduceJob
metadata: {name: index}
spec:
  input: {paths: [harbour.txt], sendKey: true}
  output: {path: out}
  files: [{name: stop.txt, content: "the\nand\n"}]
  properties: {joint: "+"}
  map: {native: places}
  combine: {native: unchanged}
  reduce: {native: joined, tasks: 1}
