# Serves ingress-nginx's Ingresses at a second address, and leaves it their class, status and admission.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../load-balancer]
patches:
  - target: {kind: IngressClass}
    patch: &remove |
      apiVersion: v1
      kind: Any
      metadata: {name: any}
      $patch: delete
  - target: {name: tidegate-webhook}
    patch: *remove
  - target: {kind: Deployment}
    patch: |
      - {op: test, path: /spec/template/spec/containers/0/ports/3/name, value: webhook}
      - {op: remove, path: /spec/template/spec/containers/0/ports/3}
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
                  - {name: TIDEGATE_UPDATE_STATUS, value: "false"}
                  - {name: TIDEGATE_VALIDATING_WEBHOOK, $patch: delete}
