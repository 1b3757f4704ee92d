apiVersion: tidegate.dev/v1
kind: ProxyConfig
metadata:
  name: default
spec:
  proxyBodySize: 1k
  proxyConnectTimeout: 5
  proxyReadTimeout: 30
  addHeaders: {X-Served-By: test-cluster}
