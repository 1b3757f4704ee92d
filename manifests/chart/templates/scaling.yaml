{{- $name := include "tidegate.name" . }}
{{- $deployment := eq .Values.kind "Deployment" }}
{{- with .Values.autoscaling }}
{{- if .enabled }}
{{- if not $deployment }}{{ fail "autoscaling needs the kind Deployment" }}{{ end }}
{{- if gt (int .minReplicas) (int .maxReplicas) }}{{ fail "autoscaling.minReplicas is above maxReplicas" }}{{ end }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ $name }}
  namespace: {{ quote $.Release.Namespace }}
  {{- include "tidegate.tags" (dict "root" $ "annotations" .annotations) | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}}
  {{- include "tidegate.fields" (pick . "minReplicas" "maxReplicas" "behavior") | indent 2 }}
  metrics:
    {{- range $resource, $target := dict "cpu" .targetCPUUtilizationPercentage "memory" .targetMemoryUtilizationPercentage }}
    {{- if $target }}
    - {type: Resource, resource: {name: {{ $resource }}, target: {type: Utilization, averageUtilization: {{ int $target }} }}}
    {{- end }}
    {{- end }}
    {{- range .metrics }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
{{- end }}
{{- with .Values.podDisruptionBudget }}
{{- if and .enabled $deployment }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ quote $.Release.Namespace }}
  {{ include "tidegate.labels" $ }}
spec:
  {{- $bound := ternary "maxUnavailable" "minAvailable" (kindIs "invalid" .minAvailable) }}
  {{- include "tidegate.fields" (pick . $bound "unhealthyPodEvictionPolicy") | indent 2 }}
  selector:
    matchLabels: {{ include "tidegate.selector" $ }}
{{- end }}
{{- end }}
