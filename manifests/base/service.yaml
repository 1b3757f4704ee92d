apiVersion: v1
kind: Service
metadata:
  name: tidegate
spec:
  type: ClusterIP
  ports:
    - {name: http, port: 80, targetPort: http, appProtocol: http}
    - {name: https, port: 443, targetPort: https, appProtocol: https}
