{{- if .Values.webhook.enabled }}
{{- $name := print (include "tidegate.name" .) "-webhook" }}
{{- $labels := include "tidegate.labels" . }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ $name }}
  {{ $labels }}
webhooks:
  - name: ingresses.tidegate.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ quote .Release.Namespace }}, path: /networking/v1/ingresses}
    rules:
      - {apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [ingresses], operations: [CREATE, UPDATE]}
    {{- $fields := pick .Values.webhook "failurePolicy" "timeoutSeconds" "namespaceSelector" "objectSelector" | deepCopy }}
    {{- with .Values.watchNamespace }}
    {{- $fields = merge $fields (dict "namespaceSelector" (dict "matchLabels" (dict "kubernetes.io/metadata.name" .))) }}
    {{- end }}
    {{- include "tidegate.fields" $fields | indent 4 }}
  - name: proxyconfigs.tidegate.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # No replica is ready before its ProxyConfig exists.
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ quote .Release.Namespace }}, path: /tidegate/v1/proxyconfigs}
    rules:
      - {apiGroups: [tidegate.dev], apiVersions: [v1], resources: [proxyconfigs], operations: [CREATE, UPDATE]}
  {{- if .Values.gatewayAPI.enabled }}
  - name: routepolicies.tidegate.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ quote .Release.Namespace }}, path: /tidegate/v1/routepolicies}
    rules:
      - {apiGroups: [tidegate.dev], apiVersions: [v1], resources: [routepolicies], operations: [CREATE, UPDATE]}
    {{- include "tidegate.fields" $fields | indent 4 }}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  {{ $labels }}
spec:
  selector: {{ include "tidegate.selector" . }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook, appProtocol: https}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  {{ $labels }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, list, watch, patch]
---
{{ include "tidegate.binding" (list . "ClusterRole" $name "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  {{ $labels }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}], verbs: [get, list, watch, create, patch]}
---
{{ include "tidegate.binding" (list . "Role" $name .Release.Namespace) }}
{{- end }}
