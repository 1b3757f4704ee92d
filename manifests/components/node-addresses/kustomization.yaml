# Publishes the addresses of the replicas' nodes, in place of a Service's.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: tidegate, namespace: tidegate}
      spec:
        template:
          spec:
            containers:
              - name: tidegate
                env:
                  - {name: TIDEGATE_PUBLISH_SERVICE, $patch: delete}
  - target: {kind: ClusterRole, name: tidegate}
    patch: |
      - op: add
        path: /rules/-
        value: {apiGroups: [""], resources: [nodes], verbs: [get]}
  - target: {kind: Role, name: tidegate}
    patch: |
      - op: replace
        path: /rules/1
        value: {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
