{{- $service := .Values.service }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "tidegate.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ include "tidegate.labels" . }}
  {{- with $service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ $service.type }}
  {{- if ne $service.type "ClusterIP" }}
  {{- range $field, $value := pick $service "externalTrafficPolicy" "loadBalancerClass" "loadBalancerIP" "loadBalancerSourceRanges" }}
  {{- if $value }}
  {{ $field }}: {{ toJson $value }}
  {{- end }}
  {{- end }}
  {{- end }}
  selector: {{ include "tidegate.labels" . }}
  ports:
    {{- range $scheme, $port := dict "http" 80 "https" 443 }}
    - name: {{ $scheme }}
      port: {{ $port }}
      targetPort: {{ $scheme }}
      appProtocol: {{ $scheme }}
      {{- with get $service.nodePorts $scheme }}
      nodePort: {{ . }}
      {{- end }}
    {{- end }}
    {{- range $protocol, $ports := dict "tcp" .Values.tcpPorts "udp" .Values.udpPorts }}
    {{- range $ports }}
    {{- $name := printf "%s-%d" $protocol (int .) }}
    - name: {{ $name }}
      port: {{ int . }}
      targetPort: {{ $name }}
      protocol: {{ upper $protocol }}
      {{- with get $service.nodePorts $name }}
      nodePort: {{ . }}
      {{- end }}
    {{- end }}
    {{- end }}
