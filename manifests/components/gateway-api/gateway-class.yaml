apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: tidegate
spec:
  controllerName: tidegate.dev/gateway
