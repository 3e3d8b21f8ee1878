# SPDX-License-Identifier: MIT
# docs/kubernetes.md says what each choice grants.

image:
  # The name that "make image" gives. No image is published: push yours, and name it here.
  repository: localhost/cgperfd
  # The default is the chart's appVersion. It may end in @sha256:DIGEST.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Keys of cgperfd.conf(5), such as "history-size: 1GiB" or "events: [default, branch-misses]".
settings: {}

# Folders on the node, which are made if they are missing.
stateFolder: /var/lib/cgperfd
socketFolder: /run/cgperfd

# docs/kubernetes.md says which nodes can do without SYS_ADMIN, and which also need SYS_RESOURCE.
capabilities: [BPF, PERFMON, SYS_ADMIN]

# Commands that need more than the daemon does, if they are to work with "kubectl exec".
allow:
  # Grants the node's process ids, and reading any process and any file.
  profile: false
  # Grants the node's process ids, and writing to its cgroups.
  probe: false

podSecurityContext:
  seccompProfile:
    type: RuntimeDefault
  # SELinux denies BPF, counters and the node's folders to the usual type, container_t.
  seLinuxOptions:
    type: spc_t

resources:
  # The request sets its weight, and the daemon is needed most when the CPUs are contended.
  requests: {cpu: 100m, memory: 128Mi}
  limits: {cpu: "1", memory: 512Mi}

# The sidecar that puts incidents on pods as Events.
events:
  enabled: true
  # Whether an Event may name a pod of another namespace.
  nameOtherNamespaces: false
  resources:
    requests: {cpu: 5m, memory: 16Mi}
    limits: {cpu: 200m, memory: 64Mi}

# The pages of cgperf-http(7). They have no authentication, and show every pod of the node.
http:
  # podMonitor.enabled implies this.
  enabled: false
  port: 9464

# Lets only these peers connect to the port. With none, nobody can.
networkPolicy:
  enabled: false
  from: []

# These two need the Prometheus Operator. Give them the labels that your Prometheus selects.
podMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  # Also record each job's CPI across the fleet.
  norms: false
  labels: {}

# A ConfigMap with the Grafana dashboard. Give it the label that your Grafana's sidecar selects.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

# A neighbour can be noisy on any node.
tolerations:
  - operator: Exists
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}
# maxSurge must be 0, since a new pod cannot start while the old one has the socket.
updateStrategy:
  type: RollingUpdate
  rollingUpdate:
    maxUnavailable: 10%

# More for the daemon's container, which looks for the runtimes' files below /host.
extraVolumes: []
extraVolumeMounts: []
