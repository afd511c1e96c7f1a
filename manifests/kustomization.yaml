# kubectl apply -k manifests
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [install.yaml]
# Name your image here, or in an overlay.
images:
  - {name: kmr, newName: kmr}
# The operator reads from an annotation which image to give AppMasters and workers.
configurations: [image-fields.yaml]
