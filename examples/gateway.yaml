# A Gateway on the address of the Ingresses, with a route to the Service of hello.yaml. docs/gateway-api.md has more.
apiVersion: tidegate.dev/v1
kind: ProxyConfig
metadata:
  name: shared
spec:
  gatewayAddress: Shared
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: shared
spec:
  controllerName: tidegate.dev/gateway
  parametersRef: {group: tidegate.dev, kind: ProxyConfig, name: shared}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: edge
spec:
  gatewayClassName: shared
  listeners:
    - {name: http, protocol: HTTP, port: 80}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: routed
spec:
  parentRefs: [{name: edge}]
  hostnames: [routed.example.com]
  rules:
    - matches:
        - path: {type: PathPrefix, value: /api}
      filters:
        - type: URLRewrite
          urlRewrite:
            path: {type: ReplacePrefixMatch, replacePrefixMatch: /v2}
      backendRefs: [{name: hello, port: 80}]
    - backendRefs: [{name: hello, port: 80}]
