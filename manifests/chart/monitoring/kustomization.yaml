# The chart reads these files, and so they live here. manifests/monitoring applies them without Helm.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [alerts.yaml]
configMapGenerator:
  - name: tidegate-dashboard
    files: [tidegate.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      # What Grafana's sidecar looks for.
      labels: {grafana_dashboard: "1"}
