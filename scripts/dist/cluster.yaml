# What the training cluster has beside its tenants.
apiVersion: tidegate.dev/v1
kind: ProxyConfig
metadata: {name: default}
spec:
  proxyBodySize: 2m
  proxyBufferSize: 16k
  preserveHeaderCase: true
  hostOwners: [{hosts: ["*.shop.example.com"], namespaces: [default]}]
---
apiVersion: v1
kind: Service
metadata: {name: balancer}
spec:
  ports: [{name: http, port: 80}]
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: nginx}
spec: {controller: k8s.io/ingress-nginx}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: secure
  annotations:
    nginx.ingress.kubernetes.io/ssl-redirect: "false"
spec:
  ingressClassName: nginx
  tls:
  - {hosts: [early.example.com], secretName: early}
  - {hosts: [late.example.com], secretName: late}
  rules:
  - host: early.example.com
    http:
      paths:
      - {path: /, pathType: Prefix, backend: {service: {name: tenant-1, port: {name: http}}}}
  - host: late.example.com
