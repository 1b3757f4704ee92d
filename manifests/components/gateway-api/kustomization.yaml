# Serves Gateways beside the Ingresses. On the host's network, also set TIDEGATE_GATEWAY_SHARED_ONLY.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
labels:
  - pairs:
      app.kubernetes.io/name: tidegate
      app.kubernetes.io/instance: tidegate
resources:
  - gateway-class.yaml
  - policy.yaml
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: tidegate, namespace: tidegate}
      spec:
        template:
          spec:
            containers:
              - name: tidegate
                env:
                  - {name: TIDEGATE_GATEWAY_API, value: "true"}
  - target: {kind: ClusterRole, name: tidegate}
    patch: |
      - op: add
        path: /rules/-
        value: {apiGroups: [gateway.networking.k8s.io], resources: [gatewayclasses], verbs: [list, watch]}
      - op: add
        path: /rules/-
        value: {apiGroups: [gateway.networking.k8s.io], resources: [gatewayclasses/status], verbs: [patch]}
  - target: {kind: ClusterRole, name: tidegate-routes}
    patch: |
      - op: add
        path: /rules/-
        value:
          apiGroups: [gateway.networking.k8s.io]
          resources: [gateways, listenersets, httproutes, grpcroutes, tlsroutes, tcproutes, udproutes, referencegrants,
            backendtlspolicies]
          verbs: [list, watch]
      - op: add
        path: /rules/-
        value:
          apiGroups: [gateway.networking.k8s.io]
          resources: [gateways/status, listenersets/status, httproutes/status, grpcroutes/status, tlsroutes/status,
            tcproutes/status, udproutes/status, backendtlspolicies/status]
          verbs: [patch]
      - op: add
        path: /rules/-
        value: {apiGroups: [tidegate.dev], resources: [routepolicies], verbs: [list, watch]}
      - op: add
        path: /rules/-
        value: {apiGroups: [tidegate.dev], resources: [routepolicies/status], verbs: [patch]}
      # policy.yaml confines these two to the objects of Gateways.
      - op: add
        path: /rules/-
        value: {apiGroups: [""], resources: [services], verbs: [get, create, patch, delete]}
      - op: add
        path: /rules/-
        value: {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [create, patch, delete]}
  - target: {kind: Role, name: tidegate}
    patch: |
      - op: add
        path: /rules/-
        value: {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - target: {kind: ValidatingWebhookConfiguration, name: tidegate-webhook}
    patch: |
      - op: add
        path: /webhooks/-
        value:
          name: routepolicies.tidegate.dev
          admissionReviewVersions: [v1]
          sideEffects: None
          failurePolicy: Ignore
          timeoutSeconds: 5
          clientConfig:
            service: {name: tidegate-webhook, namespace: tidegate, path: /tidegate/v1/routepolicies}
          rules:
            - {apiGroups: [tidegate.dev], apiVersions: [v1], resources: [routepolicies], operations: [CREATE, UPDATE]}
