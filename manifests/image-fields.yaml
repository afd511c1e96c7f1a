images:
  - {kind: Deployment, path: "spec/template/metadata/annotations/kmr.dev\\/image"}
