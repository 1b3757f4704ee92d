# Defaults for every Ingress. docs/reference/fields.md lists the fields; a change applies at once.
apiVersion: tidegate.dev/v1
kind: ProxyConfig
metadata:
  name: default
spec:
  proxyConnectTimeout: 5
  proxyBodySize: 8m
  addHeaders:
    X-Content-Type-Options: nosniff
