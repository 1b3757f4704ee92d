# For a cluster with the Prometheus operator. See docs/metrics.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tidegate
labels:
  - pairs:
      app.kubernetes.io/name: tidegate
      app.kubernetes.io/component: monitoring
resources:
  - service-monitor.yaml
  - ../chart/monitoring
