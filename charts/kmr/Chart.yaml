apiVersion: v2
name: kmr
description: MapReduce for Kubernetes
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [mapreduce, batch, hadoop, s3]
