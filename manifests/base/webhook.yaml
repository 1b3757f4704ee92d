# The replicas fill in caBundle, from a certificate that they keep in the Secret tidegate-webhook.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: tidegate-webhook
webhooks:
  - name: ingresses.tidegate.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service: {name: tidegate-webhook, namespace: tidegate, path: /networking/v1/ingresses}
    rules:
      - apiGroups: [networking.k8s.io]
        apiVersions: [v1]
        resources: [ingresses]
        operations: [CREATE, UPDATE]
  - name: proxyconfigs.tidegate.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # No replica is ready before its ProxyConfig exists.
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service: {name: tidegate-webhook, namespace: tidegate, path: /tidegate/v1/proxyconfigs}
    rules:
      - {apiGroups: [tidegate.dev], apiVersions: [v1], resources: [proxyconfigs], operations: [CREATE, UPDATE]}
---
apiVersion: v1
kind: Service
metadata:
  name: tidegate-webhook
spec:
  ports:
    - {name: webhook, port: 443, targetPort: webhook, appProtocol: https}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tidegate-webhook
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [tidegate-webhook]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tidegate-webhook
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tidegate-webhook}
subjects:
  - {kind: ServiceAccount, name: tidegate, namespace: tidegate}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tidegate-webhook
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [tidegate-webhook]
    verbs: [get, list, watch, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tidegate-webhook
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tidegate-webhook}
subjects:
  - {kind: ServiceAccount, name: tidegate, namespace: tidegate}
