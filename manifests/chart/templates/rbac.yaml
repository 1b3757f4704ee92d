{{- $name := include "tidegate.name" . }}
{{- $source := include "tidegate.addressSource" . }}
{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "tidegate.accountName" . }}
  namespace: {{ quote .Release.Namespace }}
  {{- include "tidegate.tags" (dict "root" . "annotations" .Values.serviceAccount.annotations) | nindent 2 }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  {{ include "tidegate.labels" . }}
rules:
  - {apiGroups: [networking.k8s.io], resources: [ingressclasses], verbs: [list, watch]}
  - {apiGroups: [tidegate.dev], resources: [proxyconfigs], verbs: [list, watch]}
  - {apiGroups: [tidegate.dev], resources: [proxyconfigs/status], verbs: [update]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [get, create, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get]}
  {{- if or (eq $source "nodes") .Values.topologyAwareRouting }}
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  {{- end }}
  {{- if .Values.gatewayAPI.enabled }}
  - {apiGroups: [gateway.networking.k8s.io], resources: [gatewayclasses], verbs: [list, watch]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [gatewayclasses/status], verbs: [patch]}
  {{- end }}
---
{{ include "tidegate.binding" (list . "ClusterRole" $name "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-routes
  {{ include "tidegate.labels" . }}
rules:
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses/status], verbs: [patch]}
  - {apiGroups: [""], resources: [services], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [""], resources: [secrets, configmaps], verbs: [get, list, watch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [get, create, patch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  {{- if .Values.gatewayAPI.enabled }}
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gateways, listenersets, httproutes, grpcroutes, tlsroutes, tcproutes, udproutes, referencegrants,
      backendtlspolicies]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gateways/status, listenersets/status, httproutes/status, grpcroutes/status, tlsroutes/status,
      tcproutes/status, udproutes/status, backendtlspolicies/status]
    verbs: [patch]
  - {apiGroups: [tidegate.dev], resources: [routepolicies], verbs: [list, watch]}
  - {apiGroups: [tidegate.dev], resources: [routepolicies/status], verbs: [patch]}
  {{- /* The policy in gateway-api.yaml confines these two to the objects of Gateways. */}}
  {{- /* On the shared address alone, it only has to clear away those of an earlier layout. */}}
  {{- $writes := ternary "" "create, patch, " (hasKey (include "tidegate.flags" . | fromJson) "GATEWAY_SHARED_ONLY") }}
  - {apiGroups: [""], resources: [services], verbs: [get, {{ $writes }}delete]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [{{ $writes }}delete]}
  {{- end }}
---
{{ include "tidegate.binding" (list . "ClusterRole" (print $name "-routes") .Values.watchNamespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  {{ include "tidegate.labels" . }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch, create, update, patch, delete]}
  {{- if eq $source "service" }}
  - {apiGroups: [""], resources: [services], verbs: [list, watch]}
  {{- else if eq $source "nodes" }}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  {{- end }}
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch, create, patch, delete]}
  {{- if .Values.gatewayAPI.enabled }}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  {{- end }}
---
{{ include "tidegate.binding" (list . "Role" $name .Release.Namespace) }}
