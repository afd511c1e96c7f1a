apiVersion: v2
name: kmr
description: MapReduce for Kubernetes
type: application
version: 0.2.0
appVersion: "0.2.0"
# From 1.30 the API server lets the operator update a stored job that a newer definition would refuse. kmr's other needs
# are older: DisruptionTarget, validation rules and /openapi/v3. The suffix admits vendors' versions, such as
# v1.34.1-eks-113cf36, which Helm takes for pre-releases.
kubeVersion: ">=1.30.0-0"
keywords: [mapreduce, batch, hadoop, s3]
