# On ports 80 and 443 of the nodes that run a replica.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
components: [../../components/node-addresses]
patches:
  - patch: |
      apiVersion: v1
      kind: Namespace
      metadata:
        name: tidegate
        labels:
          pod-security.kubernetes.io/enforce: privileged
  # Two replicas cannot share a node's ports, so one stops before its successor starts. A pod cannot set the node's
  # sysctls, and Kubernetes hands capabilities to user 0 alone.
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: tidegate, namespace: tidegate}
      spec:
        strategy:
          rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
        template:
          spec:
            hostNetwork: true
            dnsPolicy: ClusterFirstWithHostNet
            securityContext: {runAsNonRoot: false, runAsUser: 0, sysctls: null}
            containers:
              - name: tidegate
                securityContext:
                  capabilities: {add: [NET_BIND_SERVICE]}
