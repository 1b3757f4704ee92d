apiVersion: v1
kind: ServiceAccount
metadata:
  name: tidegate
---
# Cluster-scoped kinds, which every install needs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tidegate
rules:
  - apiGroups: [networking.k8s.io]
    resources: [ingressclasses]
    verbs: [list, watch]
  - apiGroups: [tidegate.dev]
    resources: [proxyconfigs]
    verbs: [list, watch]
  - apiGroups: [tidegate.dev]
    resources: [proxyconfigs/status]
    verbs: [update]
  # The Events of a ProxyConfig are in the namespace default.
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [get, create, patch]
  # Tells whether another install that writes a ProxyConfig's status is still alive.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tidegate
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tidegate}
subjects:
  - {kind: ServiceAccount, name: tidegate, namespace: tidegate}
---
# Namespaced kinds. Bind it with a RoleBinding to confine the install to one namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tidegate-routes
rules:
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [get, create, patch]
  # A namespace that is being deleted gives up its hosts. An install for one namespace does not ask.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tidegate-routes
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tidegate-routes}
subjects:
  - {kind: ServiceAccount, name: tidegate, namespace: tidegate}
---
# The install's own namespace: its Leases, its records, and the Service whose address it publishes.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tidegate
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tidegate
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tidegate}
subjects:
  - {kind: ServiceAccount, name: tidegate, namespace: tidegate}
