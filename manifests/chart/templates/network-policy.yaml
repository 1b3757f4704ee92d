{{- if .Values.networkPolicy.enabled }}
{{- $from := dict "admin" .Values.networkPolicy.adminFrom "webhook" .Values.networkPolicy.webhookFrom }}
{{- $ports := include "tidegate.ports" . | fromJsonArray }}
{{- range .Values.extraContainers }}{{ $ports = concat $ports (.ports | default list) }}{{ end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "tidegate.name" . }}
  namespace: {{ quote .Release.Namespace }}
  {{ include "tidegate.labels" . }}
spec:
  podSelector:
    matchLabels: {{ include "tidegate.selector" . }}
  policyTypes: [Ingress, Egress]
  ingress:
    {{- range $ports }}
    - ports: [{port: {{ int .containerPort }}, protocol: {{ .protocol | default "TCP" }}}]
      {{- with get $from (.name | default "") }}
      from: {{ toJson . }}
      {{- end }}
    {{- end }}
    {{- if .Values.gatewayAPI.enabled }}
    {{- range .Values.networkPolicy.gatewayPorts }}
    - ports:
        - {port: {{ int .first }}, endPort: {{ int .last }}, protocol: TCP}
        - {port: {{ int .first }}, endPort: {{ int .last }}, protocol: UDP}
      {{- with .from }}
      from: {{ toJson . }}
      {{- end }}
    {{- end }}
    {{- end }}
  # An Ingress may lead to any pod, and to auth servers outside the cluster.
  egress: [{}]
{{- end }}
