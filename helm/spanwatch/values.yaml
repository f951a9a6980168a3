# A Secret is always one that exists already, given as `{name: NAME, key: KEY}` and mounted as a file.
# Any other SPANWATCH_* setting goes in extraEnv.

image:
  repository: spanwatch
  # Empty, the chart's appVersion. Quote one that looks like a number. A digest wins over the tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# More than one needs kafka.brokers.
replicaCount: 1

# Kafka only, in place of replicaCount. Workers beyond the 12 partitions of the internal topics only decode.
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 6
  # The mean use of a worker, which can use one core at most. With "", only `metrics` count; null gives the default.
  targetCPU: 600m
  # These two are written as in a HorizontalPodAutoscaler. By default it scales down slowly.
  metrics: []
  behavior: {}

# A hook that stops an install or upgrade whose rules, receivers or settings the daemon would refuse.
check:
  enabled: true
  # With the image's pull. Keep it under Helm's --timeout.
  timeoutSeconds: 240
  # It does not take the other podAnnotations, as an injected sidecar would keep it from ending.
  podAnnotations: {}
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}

# Embedded only. The claim outlives `helm uninstall`, since it holds the baselines.
persistence:
  # False forgets everything when the pod is replaced.
  enabled: true
  existingClaim: ""
  # Empty, the cluster's default. SQLite needs a block device or a local disk, not NFS.
  storageClass: ""
  # The state file may grow to 1 GiB, and its log and the kept runs each to as much again.
  size: 4Gi

kafka:
  # Such as [kafka-1:9092, kafka-2:9092]. Empty, spanwatch runs embedded.
  brokers: []
  spanTopics: [otlp_spans]
  logTopics: [otlp_logs]
  # Each installation on one Kafka cluster needs its own.
  topicPrefix: spanwatch
  # Empty, the prefix.
  groupId: ""
  tls:
    # A CA or a client certificate turns it on too.
    enabled: false
    ca: {name: "", key: ca.crt}
    cert: {name: "", key: tls.crt}
    key: {name: "", key: tls.key}
  sasl:
    # PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512. OAUTHBEARER and AWS_MSK_IAM take more settings in extraEnv.
    mechanism: ""
    username: ""
    password: {name: "", key: password}

# Kafka only.
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# Laid over the default rules, and reloaded without a restart.
rules:
  # Rule files by name, without `.yaml`, each as YAML or as text: --set-file rules.files.team=rules.yaml
  files: {}
  # In place of files: a ConfigMap whose keys end in .yaml.
  existingConfigMap: ""

notify:
  alertmanager:
    # Every member. dns+http://NAME:9093 stands for each address of a headless Service.
    urls: []
    # A user name and a password, or a bearer token.
    username: ""
    password: {name: "", key: password}
    token: {name: "", key: token}
  slack:
    webhookUrl: {name: "", key: url}
  pagerduty:
    routingKey: {name: "", key: routing-key}
  webhook:
    url: {name: "", key: url}
    secret: {name: "", key: secret}
  # Further receivers, as in a receivers file. Their secrets come from extraEnv or extraVolumes.
  receivers: []
  # For links in notifications: where people reach the status page, and a trace's address with {trace_id}.
  # The first is by default the address of the ingress or the httpRoute.
  externalUrl: ""
  traceUrlTemplate: ""

# "[::]" in a cluster that has only IPv6.
listenHost: 0.0.0.0

otlp:
  grpcPort: 4317
  httpPort: 4318
  # When set, senders need it.
  token: {name: "", key: token}
  # A certificate puts both ports behind TLS. It is read at start.
  tls:
    cert: {name: "", key: tls.crt}
    # By default in the certificate's Secret.
    key: {name: "", key: tls.key}
    # For the test and the drill: the authority to trust, unless the certificate is public or self-signed,
    # and a name in the certificate that leads to the Service, unless it has NAME.NAMESPACE.svc.
    ca: {name: "", key: ca.crt}
    host: ""
  service:
    type: ClusterIP
    annotations: {}

web:
  port: 9464
  # Lets a caller outside the pod change things: accept a baseline, report an outcome, run a drill.
  token: {name: "", key: token}
  # When set, the status page, the API and /metrics need it.
  readToken: {name: "", key: token}
  service:
    type: ClusterIP
    annotations: {}

# Either shows the web port outside the cluster. Set web.readToken, or put a login in front.
ingress:
  enabled: false
  className: ""
  host: ""
  annotations: {}
  # A Secret turns it on too. Without one, the controller's own certificate is used.
  tls: {enabled: false, secretName: ""}
httpRoute:
  enabled: false
  # Such as [{name: public, namespace: gateways}].
  parentRefs: []
  # Links use the first that is no wildcard, with this scheme.
  hostnames: []
  scheme: https
  annotations: {}

# docs/kubernetes.md has the measurements. There is no CPU limit, as throttling would slow a catch-up and the probes.
resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}

# The ports open only once the state is loaded. Judging a backlog can hold up an answer for some seconds.
startupProbe: {periodSeconds: 2, timeoutSeconds: 10, failureThreshold: 150}
readinessProbe: {periodSeconds: 5, timeoutSeconds: 10, failureThreshold: 3}
livenessProbe: {periodSeconds: 20, timeoutSeconds: 10, failureThreshold: 6}
terminationGracePeriodSeconds: 60

# Limits who may connect. A peer is written as in a NetworkPolicy's `from`.
networkPolicy:
  enabled: false
  # By default, the pods of this namespace. An empty list admits only the chart's own test and drill.
  otlpFrom:
    - podSelector: {}
  # Add Prometheus and your ingress controller.
  webFrom:
    - podSelector: {}
  # Empty, anything may leave. Else remember DNS, Kafka and the receivers.
  egress: []

serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
  scrapeTimeout: 20s
  # They follow the chart's own, which sets `job`. If you change job or namespace, set prometheusRule.selector.
  relabelings: []
  metricRelabelings: []

prometheusRule:
  enabled: false
  labels: {}
  # Added to each alert on spanwatch itself, such as {team: platform}. Its severity stays.
  alertLabels: {}
  # Also raise the agents' alerts in Prometheus. Use this or notify.alertmanager, or each would page twice.
  agentAlerts: false
  # Label matchers for this release's targets, such as job="spanwatch". Needed only without serviceMonitor.
  selector: ""

# ConfigMaps for Grafana's sidecar.
dashboards:
  enabled: false
  # Empty, the release's.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

# A CronJob for `spanwatch drill --send`. Its alerts reach your real receivers, with the label `drill`.
# It needs web.token.
drill:
  enabled: false
  schedule: "0 10 * * 2"
  # Such as Europe/Berlin; needs Kubernetes 1.27.
  timeZone: ""
  # One alert each. Empty, all of them.
  faults: [transient-errors]
  # Empty, this release's OTLP Service. Name a Collector to drill that part of the path too.
  endpoint: ""
  extraArgs: []
  extraEnv: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 512Mi}

serviceAccount:
  create: true
  name: ""
  annotations: {}

# These two meet the `restricted` Pod Security level. On OpenShift set the three ids to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

nameOverride: ""
fullnameOverride: ""
commonLabels: {}
podLabels: {}
podAnnotations: {}

nodeSelector: {}
tolerations: []
# The check, the drill and the test take all of it but podAntiAffinity.
affinity: {}
# Empty, Kafka workers prefer different nodes.
topologySpreadConstraints: []
priorityClassName: ""

extraEnv: []
extraEnvFrom: []
extraVolumes: []
extraVolumeMounts: []
# In the daemon's pod.
extraInitContainers: []
extraContainers: []
# Further objects of the release. One that is given as text is a Helm template.
extraObjects: []
