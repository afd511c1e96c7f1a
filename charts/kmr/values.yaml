# One image serves the operator, the AppMasters and the built-in steps.
image:
  repository: kmr
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # The names of Secrets that pull it. Each must be in the release's namespace and in every job namespace.
  pullSecrets: []
  # The processors that it is built for, such as [amd64, arm64]. kmr's pods run only on such nodes.
  # Without it the operator may land on any Linux node, and jobs run on nodes with the operator's processor.
  architectures: []

# The image of Python steps whose job names none. It needs python3 on its PATH, and pip for jobs with packages.
# Queries and Arrow steps install DuckDB and pyarrow with pip. Where pods can reach no package index, name the release's
# image that has both: image.repository with the tag VERSION-python, or a build of python/Dockerfile.
pythonImage: python:3.13-slim

# The user and group of all kmr's pods, the workers included: a number, `none` or `auto`. `none` leaves both unset, for
# a cluster that assigns them. `auto` is `none` on OpenShift, and 65532 elsewhere.
runAsUser: auto

# The namespaces that may run jobs. They must exist. Whoever can create a job in one can run pods there.
jobNamespaces: [default]

# How many jobs a namespace may run at once. The others wait, by priority and then by age.
maxRunningJobs: 20
# The same for single namespaces, such as {etl: 50}.
maxRunningJobsIn: {}

# The object-store endpoints that a job's Secret may name, such as https://s3.example.com. Empty allows any but loopback,
# link-local and metadata addresses, which the operator refuses unless they are listed here.
allowedEndpoints: []

# For the operator's pods. One leads, and the others stand by.
replicas: 2
resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 512Mi}
podAnnotations: {}
priorityClassName: ""
# Added to kubernetes.io/os: linux.
nodeSelector: {}
tolerations: []
# Default: prefers a node for each replica.
affinity: {}

crds:
  # Installs and upgrades the resource definitions. Uninstalling keeps them, and so keeps the jobs.
  install: true

rbac:
  # Without it the chart makes only Roles, and a job outside jobNamespaces gets no answer.
  clusterWide: true

workloadIdentity:
  # A URL such as s3://kmr-staging. Setting it lets jobs use their accounts' cloud identities in place of a Secret.
  # The operator uses its own identity only under this URL.
  stagingRoot: ""
  # For the account kmr-operator, such as the role that your cloud gives it.
  operatorAnnotations: {}
  # For the account kmr-appmaster, by namespace.
  appMasterAnnotations: {}
  # For the operator, and for the pods of those jobs. With a gs:// root, GCE_METADATA_HOST defaults to GKE's server.
  env: {}
  podLabels: {}

# The web page. `kmr ui` always reaches it, by port-forward.
ui:
  # Adds the Service kmr-ui. There the page asks for a Kubernetes token, and shows only the jobs that it may read.
  # It speaks plain HTTP, so put an Ingress or Gateway with TLS in front.
  exposed: false
  # The address of that Ingress, for each job's status.trackingUrl.
  url: ""

networkPolicy:
  # Lets only a namespace's workers reach its AppMasters, and nothing reach the workers.
  enabled: false
  # The peers that may reach the operator's ports, such as Prometheus and an Ingress controller.
  operatorFrom: []
  # Egress rules for the pods of jobs, besides the way to the AppMaster. Empty leaves egress open.
  jobEgress: []

# Both need the Prometheus Operator's definitions.
monitoring:
  serviceMonitor: false
  alerts: false
  # For both, so that your Prometheus selects them.
  labels: {}

# A single-node S3 server for trials. Its data lasts only as long as its pod. It has the buckets `books` and `results`,
# and each job namespace gets its keys as the Secret kmr-storage.
trialStore:
  enabled: false
  # SeaweedFS's own image, or any with sh, sleep, curl and that release's weed.
  image: chrislusf/seaweedfs:4.18
  size: 5Gi

# A level (error, warn, info, debug, trace) or a filter such as "info,kmr=debug".
logLevel: info
# text or json. Both settings also apply to AppMasters and workers.
logFormat: text
