# One image serves the operator, the AppMasters and the built-in steps.
image:
  repository: kmr
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

# The namespaces that may run jobs. They must exist. Whoever can create a job in one can run pods there.
jobNamespaces: [default]

# The object-store endpoints that a job's Secret may name, such as https://s3.example.com. Empty allows any.
allowedEndpoints: []

# For the operator's pod.
resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 512Mi}

crds:
  # Installs and upgrades the MapReduceJob definition. Uninstalling keeps it, and so keeps the jobs.
  install: true

# A level (error, warn, info, debug, trace) or a filter such as "info,kmr=debug".
logLevel: info
