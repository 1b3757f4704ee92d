# Serves the namespace `default` and can read no other. The name stands in three places.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../load-balancer, role-binding.yaml]
patches:
  - patch: |
      apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRoleBinding
      metadata: {name: tidegate-routes}
      $patch: delete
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
                  - {name: TIDEGATE_WATCH_NAMESPACE, value: default}
  - patch: |
      apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingWebhookConfiguration
      metadata: {name: tidegate-webhook}
      webhooks:
        - name: ingresses.tidegate.dev
          namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: default}
