# The chart holds neither the CRD nor a ProxyConfig, so no upgrade or uninstall can lose traffic settings.
# `tidegate migrate --chart-values FILE` makes these values from an install of ingress-nginx.

image:
  repository: localhost/tidegate
  # Empty is the chart's appVersion.
  tag: ""
  # Such as sha256:0123…. Kubernetes then ignores the tag.
  digest: ""
  # Use the image with ModSecurity, whose tag ends in -waf.
  waf: false
  pullPolicy: ""
imagePullSecrets: []

# What the objects are called. By default it is the release's name, with -tidegate unless it has that word.
fullnameOverride: ""
# Labels for every object.
commonLabels: {}

# The ProxyConfig to serve. Replicas are unready until it exists.
config: default
# More flags for `tidegate run`, such as --log-format=json.
extraArgs: []

ingressClass:
  # The class stays after `helm uninstall`, so that pods serve its Ingresses until they have drained.
  create: true
  name: nginx
  # Each install in a cluster needs its own.
  controller: k8s.io/ingress-nginx
  # Whether Kubernetes gives this class to new Ingresses that name none.
  default: false
  # More classes for the same controller.
  aliases: []
  annotations: {}

gatewayAPI:
  # Serves Gateways too, which needs the right to write their Services. Install Gateway API's CRDs first.
  enabled: false
  # Each install in a cluster needs its own.
  controllerName: tidegate.dev/gateway
  gatewayClass:
    # Like the IngressClass, it stays after `helm uninstall`.
    create: true
    name: tidegate
    # A ProxyConfig with the class's own defaults.
    config: ""

# Serve one namespace, or those that match a label selector. With both empty, all are served.
watchNamespace: ""
watchNamespaceSelector: ""

# Prefer endpoints in the replica's zone, for Services that ask for it.
topologyAwareRouting: false

status:
  # Whether to write the address into Ingresses.
  update: true
  # Where it comes from: service, nodes, or a list of IP addresses and names.
  address: service

webhook:
  enabled: true
  # With Fail, no Ingress can be changed while no replica answers.
  failurePolicy: Ignore
  timeoutSeconds: 5
  namespaceSelector: {}
  objectSelector: {}

service:
  enabled: true
  type: LoadBalancer
  annotations: {}
  labels: {}
  # For a LoadBalancer or NodePort. Local keeps the client's address; empty leaves it to Kubernetes.
  externalTrafficPolicy: Local
  loadBalancerClass: ""
  loadBalancerIP: ""
  loadBalancerSourceRanges: []
  allocateLoadBalancerNodePorts: null
  healthCheckNodePort: null
  externalIPs: []
  clusterIP: ""
  # PreferDualStack gives the Service addresses of IPv4 and IPv6. The pods always listen on both.
  ipFamilyPolicy: ""
  ipFamilies: []
  sessionAffinity: ""
  trafficDistribution: ""
  appProtocol: true
  enableHttp: true
  enableHttps: true
  ports: {http: 80, https: 443}
  # The names or numbers of the pods' ports. Where TLS ends on the load balancer: {http: redirect, https: http}.
  targetPorts: {http: http, https: https}
  # Those of tcpPorts and udpPorts that this Service leaves out.
  withoutPorts: []  # [tcp-5432]
  nodePorts: {}  # {http: 30080, https: 30443, tcp-5432: 30432}
  # false leaves out all that only one Service can hold: fixed addresses, node ports, and the name or id of a cloud's
  # load balancer. Use it while the Service of another controller still holds them. While status.update is false too,
  # so are external-dns's names.
  fixedAddress: true
  # A second Service, for a private load balancer. It takes the keys from annotations to nodePorts, as well as type.
  # It needs annotations or a class that make it private. Unless it sets them, it has the type, traffic policy and ports
  # of the first.
  internal:
    enabled: false
    annotations: {}

# The ports that the pods listen on. Add `redirect` with the number of the ProxyConfig's httpsRedirectPort.
containerPort: {http: 80, https: 443, admin: 10254, webhook: 8443}
# The ports of the ProxyConfig's tcpServices and udpServices that the Service and the pods expose.
tcpPorts: []  # [5432]
udpPorts: []
# Forward these ports of the nodes, and tcpPorts and udpPorts, to the pods.
hostPort:
  enabled: false
  ports: {http: 80, https: 443}
# Listen on the nodes' own network. The pods then run as user 0 with NET_BIND_SERVICE alone.
hostNetwork: false

networkPolicy:
  # Lets traffic in only on the pods' ports, and out to anywhere.
  enabled: false
  # Who may reach the admin port and the webhook, as the `from` of a rule. Empty is everyone.
  adminFrom: []
  webhookFrom: []
  # With gatewayAPI: each gatewayPortRange, and who may reach it, as the `from` of a rule. Empty is everyone.
  gatewayPorts:
    - {first: 20000, last: 29999, from: []}

# Deployment or DaemonSet.
kind: Deployment
# It is not used with autoscaling. null leaves the number to an autoscaler of your own.
replicas: 2
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  # Both are percentages of the pods' requests.
  targetCPUUtilizationPercentage: 70
  targetMemoryUtilizationPercentage: null
  # More metrics, as a HorizontalPodAutoscaler has them.
  metrics: []
  behavior: {}
  annotations: {}
podDisruptionBudget:
  enabled: true
  # minAvailable, if it is set, replaces maxUnavailable.
  minAvailable: null
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
# Empty starts a new pod before an old one stops. With a node's ports, the old one has to stop first.
updateStrategy: {}
minReadySeconds: 5
revisionHistoryLimit: null
progressDeadlineSeconds: null
# Seconds that a stopping replica keeps accepting connections, while load balancers take it out.
shutdownGracePeriod: 15
terminationGracePeriodSeconds: 300

# Traffic may hold half of the memory limit. docs/limits.md says how to size it.
resources:
  requests: {cpu: 100m, memory: 64Mi}
  limits: {memory: 1Gi}
# The volume for buffered bodies. Keep it above spillBudget, or the kubelet evicts the pod.
spillSizeLimit: 2Gi

nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
# One without a labelSelector selects this release's pods.
topologySpreadConstraints:
  - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway}
priorityClassName: ""
runtimeClassName: ""
dnsPolicy: ""
dnsConfig: {}
hostAliases: []

startupProbe:
  httpGet: {path: /healthz, port: admin}
  periodSeconds: 1
  failureThreshold: 120
livenessProbe:
  httpGet: {path: /healthz, port: admin}
  timeoutSeconds: 5
  failureThreshold: 5
readinessProbe:
  httpGet: {path: /readyz, port: admin}
  periodSeconds: 5
  timeoutSeconds: 5

# OpenShift assigns the user and the group, so the chart leaves them out where it finds OpenShift's API.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
containerSecurityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
# The first lets the pods listen on ports 80 and 443 with no capability.
sysctls:
  net.ipv4.ip_unprivileged_port_start: "0"

serviceAccount:
  create: true
  # Empty is the name of the other objects.
  name: ""
  annotations: {}
# For the Deployment or DaemonSet, and for its pods.
labels: {}
annotations: {}
podLabels: {}
podAnnotations: {}
extraEnvs: []
envFrom: []
# For ModSecurity's rules and GeoIP2's databases. The mounts are tidegate's.
extraVolumes: []
extraVolumeMounts: []
extraInitContainers: []
extraContainers: []

metrics:
  # Makes a headless Service for the admin port. The pods serve /metrics either way.
  enabled: false
  # nginx_ingress_controller keeps ingress-nginx's dashboards and alerts working. The chart's own follow it.
  prefix: tidegate
  # lean counts for each Ingress and not for each host and path, with only the histograms that the dashboard and alerts read.
  detail: full
  service:
    annotations: {}
    labels: {}
  # These two need the Prometheus operator. The first brings the Service with it.
  serviceMonitor:
    enabled: false
    namespace: ""
    additionalLabels: {}
    scrapeInterval: 30s
    scrapeTimeout: ""
    relabelings: []
    metricRelabelings: []
  prometheusRule:
    enabled: false
    namespace: ""
    additionalLabels: {}
    # Rules of your own, beside tidegate's alerts.
    rules: []
  # A ConfigMap that Grafana's sidecar picks up.
  dashboard:
    enabled: false
    namespace: ""
    labels: {grafana_dashboard: "1"}
    annotations: {}
