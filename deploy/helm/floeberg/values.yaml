image:
  # No image is published: build deploy/Dockerfile, and push it to your registry.
  repository: floeberg
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# A Secret that you make, so that uninstalling never destroys the master key. Its keys:
#   master-key                                    64 hex digits
#   root-access-key, root-secret-key
#   database-url                                  with cluster.enabled
#   aws-access-key-id, aws-secret-access-key      with cluster.enabled, unless the service account has a role
#   backup-access-key-id, backup-secret-access-key    with an s3:// backup.url, on the same condition
secretName: floeberg

# The continuous backup. Keep a copy of the master key outside the cluster. See docs/reference/backups.md.
backup:
  # s3://bucket/prefix, or a folder among extraVolumeMounts. Without it there is no backup.
  url: ""
  # The store's URL, if it is not AWS.
  endpoint: ""
  region: us-east-1
  retention: 7d
  # Follow the backup until `floeberg promote --yes`. On an empty volume this is also how to restore.
  standby: false

# Replicas on PostgreSQL and S3, in place of one node with a volume.
cluster:
  enabled: false
  replicas: 2
  # s3://bucket/prefix
  storage: ""
  # The upstream's URL, if it is not AWS.
  endpoint: ""
  region: us-east-1
  # Pods that only run maintenance, reclaim and webhooks. With any, the replicas above only answer requests.
  jobs:
    replicas: 0
    resources:
      requests:
        cpu: "2"
        memory: 1Gi
      limits:
        memory: 3Gi
    nodeSelector: {}
    tolerations: []
    affinity: {}

# The volume of a single node. It outlives the release.
persistence:
  size: 100Gi
  storageClass: ""
  existingClaim: ""

# Flags of `floeberg serve`, without their dashes. A list repeats its flag. See docs/reference/settings.md.
settings:
  log-format: json
  audit-log: "-"

# A kubernetes.io/tls Secret, for TLS on the pods themselves. A renewal needs no restart.
tlsSecretName: ""

service:
  type: ClusterIP
  port: 8181

# The controller must pass Host and the path unchanged, and allow large bodies.
ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecretName: ""
  annotations: {}

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
  # How Prometheus is to trust the pods, with tlsSecretName.
  tlsConfig: {}

resources:
  requests:
    cpu: 500m
    memory: 1Gi
  limits:
    memory: 3Gi

serviceAccountName: ""
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
