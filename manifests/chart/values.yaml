# The chart holds neither the CRD nor a ProxyConfig, so no upgrade or uninstall can lose traffic settings.

image: localhost/tidegate:0.1.0
imagePullSecrets: []

# The ProxyConfig to serve. Replicas are unready until it exists.
config: default
# More flags for `tidegate run`, such as --log-format=json.
extraArgs: []
# For ModSecurity's rules and GeoIP2's databases. The mounts are tidegate's.
extraVolumes: []
extraVolumeMounts: []
extraInitContainers: []
extraContainers: []

ingressClass:
  create: true
  name: nginx
  # Two installs in one namespace need different values.
  controller: k8s.io/ingress-nginx
  # Whether Kubernetes gives this class to new Ingresses that name none.
  default: false

# Serve one namespace, or those that match a label selector. Both empty: all.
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

service:
  type: LoadBalancer
  # For a LoadBalancer or NodePort. Local keeps the client's address; empty leaves it to Kubernetes.
  externalTrafficPolicy: Local
  annotations: {}
  loadBalancerClass: ""
  loadBalancerIP: ""
  loadBalancerSourceRanges: []
  nodePorts: {}  # {http: 30080, https: 30443, tcp-5432: 30432}

# The ports of the ProxyConfig's tcpServices and udpServices that the Service and the pods expose.
tcpPorts: []  # [5432]
udpPorts: []

# Listen on the nodes' ports 80 and 443. The pods then run as user 0 with NET_BIND_SERVICE alone.
hostNetwork: false
# Deployment or DaemonSet.
kind: Deployment
# null leaves the number to an autoscaler.
replicas: 2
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
priorityClassName: ""
podAnnotations: {}
podLabels: {}
