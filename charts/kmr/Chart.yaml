apiVersion: v2
name: kmr
description: MapReduce for Kubernetes
type: application
version: 0.2.0
appVersion: "0.2.0"
# 1.26 first marks an evicted pod with DisruptionTarget by default. Validation rules in definitions and /openapi/v3 are
# older. The suffix admits vendors' versions, such as v1.34.1-eks-113cf36, which Helm takes for pre-releases.
kubeVersion: ">=1.26.0-0"
keywords: [mapreduce, batch, hadoop, s3]
