# Apart from the Service for traffic, so that a load balancer never exposes the admin port.
apiVersion: v1
kind: Service
metadata:
  name: tidegate-metrics
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: tidegate
  ports:
    - {name: admin, port: 10254, targetPort: admin}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: tidegate
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: tidegate
      app.kubernetes.io/component: monitoring
  endpoints:
    - port: admin
      interval: 30s
      # `namespace` and `service` stay the Ingress's, and do not become exported_namespace and exported_service.
      honorLabels: true
