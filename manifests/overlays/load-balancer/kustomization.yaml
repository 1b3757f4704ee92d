# Behind a cloud load balancer. install.yaml is made from this overlay.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
patches:
  # Local keeps the client's address.
  - patch: |
      apiVersion: v1
      kind: Service
      metadata: {name: tidegate, namespace: tidegate}
      spec: {type: LoadBalancer, externalTrafficPolicy: Local}
