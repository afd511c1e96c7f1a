apiVersion: v2
name: kmr
description: MapReduce for Kubernetes
type: application
version: 0.2.0
appVersion: "0.2.0"
keywords: [mapreduce, batch, hadoop, s3]
