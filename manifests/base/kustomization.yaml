apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tidegate
labels:
  - pairs:
      app.kubernetes.io/name: tidegate
      app.kubernetes.io/instance: tidegate
    includeSelectors: true
resources:
  - namespace.yaml
  - rbac.yaml
  - deployment.yaml
  - service.yaml
  - ingress-class.yaml
  - webhook.yaml
# Set with `IMAGE=registry/name:tag make manifests`, which also updates the chart.
images:
  - name: tidegate
    newName: localhost/tidegate
    newTag: "0.1.0"
