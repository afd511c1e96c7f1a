# Runs the Rust steps of main.rs. Build the image from the root of the repository, push it, and name it below:
#   docker build -f manifests/examples/native/Dockerfile -t REGISTRY/anagrams .
apiVersion: kmr.dev/v1
kind: MapReduceJob
metadata:
  name: anagrams
spec:
  image: REGISTRY/anagrams
  input:
    paths: ["s3://books/*.txt"]
  output:
    path: s3://results/anagrams
  properties: {least: "2"}
  map: {native: letters}
  reduce: {native: anagrams}
