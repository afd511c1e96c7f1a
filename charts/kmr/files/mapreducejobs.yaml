# A placeholder; run e2e/generate.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: mapreducejobs.kmr.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: kmr.dev
  names: {kind: MapReduceJob, plural: mapreducejobs, singular: mapreducejob, shortNames: [mrj]}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
