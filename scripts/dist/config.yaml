apiVersion: tidegate.dev/v1
kind: ProxyConfig
metadata: {name: default}
spec:
  preserveHeaderCase: KEEPS
  proxyRequestBuffering: KEEPS
  disableAccessLog: IS_QUIET
  useGzip: true
  enableBrotli: true
