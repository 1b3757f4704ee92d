apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: tenant-NUMBER
  annotations:
    nginx.ingress.kubernetes.io/proxy-read-timeout: "30"
spec:
  ingressClassName: nginx
  rules:
  - host: tenant-NUMBER.example.com
    http:
      paths:
      - {path: /, pathType: Prefix, backend: {service: {name: tenant-NUMBER, port: {number: 80}}}}
---
apiVersion: v1
kind: Service
metadata: {name: tenant-NUMBER}
spec:
  ports: [{name: http, port: 80}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: tenant-NUMBER
  labels: {kubernetes.io/service-name: tenant-NUMBER}
addressType: IPv4
ports: [{name: http, port: POD_PORT}]
endpoints: [{addresses: [127.0.0.1], conditions: {ready: true}}]
