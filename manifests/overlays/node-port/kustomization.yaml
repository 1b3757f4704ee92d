# On a high port of every node.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
components: [../../components/node-addresses]
patches:
  - patch: |
      apiVersion: v1
      kind: Service
      metadata: {name: tidegate, namespace: tidegate}
      spec: {type: NodePort}
