apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: hello
  annotations:
    nginx.ingress.kubernetes.io/proxy-read-timeout: "30"
spec:
  ingressClassName: nginx
  rules:
    - host: hello.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: hello
                port:
                  name: http
---
apiVersion: v1
kind: Service
metadata:
  name: hello
spec:
  ports:
    - name: http
      port: 80
      targetPort: 8081
---
# A cluster writes this itself. Here it points at the echo backend that `make run` starts.
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: hello
  labels:
    kubernetes.io/service-name: hello
addressType: IPv4
ports:
  - name: http
    port: 8081
endpoints:
  - addresses: [127.0.0.1]
