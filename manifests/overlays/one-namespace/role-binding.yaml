apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tidegate-routes
  namespace: default
  labels:
    app.kubernetes.io/name: tidegate
    app.kubernetes.io/instance: tidegate
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tidegate-routes}
subjects:
  - {kind: ServiceAccount, name: tidegate, namespace: tidegate}
