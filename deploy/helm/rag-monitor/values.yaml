image:
  # Build deploy/Dockerfile and push it to a registry of your own.
  repository: rag-monitor
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# monitor.yaml, without `database` and the server's host, port and token, which the chart sets.
# Without targets, the chart runs the sample RAG service and watches that.
config: {}

# Eval sets, which appear under /evals.
evals:
  # File names and their text.
  files: {}
  # Existing ConfigMaps, each key a file.
  configMaps: []
  # In place of both, for sets over 1 MB: any volume, such as {persistentVolumeClaim: {claimName: evals}}.
  volume: {}

# Existing Secrets. The configuration reads one as ${file:/secrets/NAME/KEY}, and takes up a new value by itself.
secrets: []
# For ${NAME} in the configuration. These change only at a restart.
# The chart sets RAG_MONITOR_INSTANCE to NAMESPACE/RELEASE. If you rename either, set the old value here.
env: []
envFrom: []

# The token for the pages and the API. The chart makes one and keeps it across upgrades.
# Under Argo CD or `helm template`, which cannot read it back, name a Secret.
token:
  existingSecret: ""
  key: token

# Set `url` or `existingSecret` to use PostgreSQL in place of SQLite. To keep the history, first run
# `rag-monitor database copy URL` in the pod, between two runs. The URL is postgresql://USER:PASSWORD@HOST/NAME.
# Restart the Deployment after changing it in the Secret.
postgresql:
  url: ""
  existingSecret: ""
  key: uri

# SQLite's volume, which also caches the models. It is kept when the release is removed.
persistence:
  size: 10Gi
  # The cluster's default if empty. SQLite needs block storage, not NFS.
  storageClass: ""
  existingClaim: ""

models:
  # A claim for the model cache, ReadWriteMany if pods share it. With PostgreSQL and without this,
  # each new pod downloads the models it needs, unless the image is the offline one.
  existingClaim: ""

# More than one needs PostgreSQL.
replicas: 1

# A CronJob for each target, while the Deployment only serves and delivers. Needs PostgreSQL.
# A job that exits 2 (bad input) or 3 (could not measure) is not retried, and one that crashes is retried once.
# Kubernetes reads the schedules, so write Sunday as 0, not 7.
cronJobs:
  enabled: false
  activeDeadlineSeconds: 21600

# For the pods that run your targets: the Deployment's, or each CronJob's. It has room for the local models.
resources:
  requests: {cpu: 500m, memory: 4Gi}
  limits: {memory: 6Gi}

# For pods that seldom load a model: the Deployment's beside CronJobs, and any that watches the sample service.
# Raise the request if you send traffic or traces to that Deployment, or start runs from its pages.
lightResources:
  requests: {cpu: 50m, memory: 384Mi}
  limits: {memory: 6Gi}

service:
  type: ClusterIP
  port: 9464
  annotations: {}

# Put the controller's network in FORWARDED_ALLOW_IPS under `env`, or all callers share one limit on wrong tokens.
# A path in config.server.public_url goes before the paths below.
ingress:
  enabled: false
  # Also gives the links in alerts and dashboards, unless config.server.public_url is set.
  host: ""
  className: ""
  tlsSecret: ""
  annotations: {}
  # The pages and the API, which need the token. /metrics stays inside the cluster.
  paths:
    - {path: /, pathType: Exact}
    - path: /api
    - path: /incidents
    - path: /review
    - path: /runs
    - path: /sign-in
    - path: /sign-out
    - path: /targets
    - path: /v1

networkPolicy:
  enabled: false
  # Who may connect besides this namespace: Prometheus and the ingress controller, as NetworkPolicy peers.
  from: []
  # NetworkPolicy egress rules. If there are any, only these and DNS are allowed.
  egress: []

# With `auto`, both are made if the cluster has the Prometheus Operator; `true` or `false` decides it yourself.
# The job is named rag-monitor/NAMESPACE/RELEASE, and a release's rules watch only that job.
# kube-prometheus-stack reads only those labelled `release: ITS_RELEASE_NAME`.
serviceMonitor:
  enabled: auto
  labels: {}
  interval: 60s
  # Without the token, Prometheus gets no scores by user group.
  sendToken: true
prometheusRule:
  enabled: auto
  labels: {}
  # Added to every alert, for routing.
  alertLabels: {}
  # Where people can read docs/runbook.md.
  runbookUrl: docs/runbook.md

# ConfigMaps for Grafana's dashboard sidecar. One copy serves every release.
dashboards:
  enabled: false
  labels: {grafana_dashboard: "1"}
  annotations: {}

# On OpenShift, set the three ids to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

serviceAccountName: ""
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
extraVolumes: []
extraVolumeMounts: []
