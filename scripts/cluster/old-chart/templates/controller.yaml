{{- $name := print .Release.Name "-controller" }}
{{- $selector := dict "app.kubernetes.io/name" "ingress-nginx" "app.kubernetes.io/instance" .Release.Name "app.kubernetes.io/component" "controller" }}
{{- $labels := toJson $selector }}
{{- with .Values.controller }}
{{- /* The real chart compares this flag with a text, which fails for a boolean. */}}
{{- if kindIs "bool" (index .extraArgs "update-status") }}{{ fail "update-status must be text" }}{{ end }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}, labels: {{ $labels }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $name }}, labels: {{ $labels }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $name }}, labels: {{ $labels }}}
data: {{ toJson .config }}
---
apiVersion: v1
kind: Service
metadata: {name: {{ $name }}, labels: {{ $labels }}}
spec:
  type: LoadBalancer
  loadBalancerIP: {{ .service.loadBalancerIP }}
  loadBalancerSourceRanges: {{ toJson .service.loadBalancerSourceRanges }}
  selector: {{ $labels }}
  ports:
    - {name: http, port: 80, targetPort: http}
    - {name: https, port: 443, targetPort: https}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $name }}, labels: {{ $labels }}}
spec:
  selector: {matchLabels: {{ $labels }}}
  template:
    metadata: {labels: {{ $labels }}}
    spec:
      serviceAccountName: {{ $name }}
      containers:
        - name: controller
          image: localhost/ingress-nginx/controller:v{{ $.Chart.AppVersion }}
          args:
            - /nginx-ingress-controller
            - --publish-service=$(POD_NAMESPACE)/{{ $name }}
            - --election-id={{ $.Release.Name }}-leader
            - --configmap=$(POD_NAMESPACE)/{{ $name }}
            {{- range $flag, $value := .extraArgs }}
            - --{{ $flag }}={{ $value }}
            {{- end }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          ports:
            - {name: http, containerPort: 80}
            - {name: https, containerPort: 443}
          readinessProbe:
            httpGet: {path: /readyz, port: 10254}
            periodSeconds: 1
{{- if .ingressClassResource.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: nginx, labels: {{ $labels }}}
spec: {controller: k8s.io/ingress-nginx}
{{- end }}
{{- end }}
