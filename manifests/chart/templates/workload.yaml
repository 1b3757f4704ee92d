{{- if and .Values.watchNamespace .Values.watchNamespaceSelector }}
{{- fail "set watchNamespace or watchNamespaceSelector, not both" }}
{{- end }}
{{- $deployment := eq .Values.kind "Deployment" }}
{{- $fields := pick .Values "minReadySeconds" "revisionHistoryLimit" }}
{{- if $deployment }}
{{- $_ := set $fields "progressDeadlineSeconds" (.Values.progressDeadlineSeconds | default nil) }}
{{- if not .Values.autoscaling.enabled }}{{ $_ := set $fields "replicas" .Values.replicas }}{{ end }}
{{- end }}
{{- /* Two pods cannot share a node's ports, so there the old one stops first. */}}
{{- $holdsPorts := or .Values.hostNetwork .Values.hostPort.enabled }}
{{- $rolling := dict "maxSurge" (ternary 0 1 $holdsPorts) "maxUnavailable" (ternary 1 0 $holdsPorts) }}
{{- $strategy := .Values.updateStrategy | default (dict "rollingUpdate" $rolling) }}
{{- $_ := set $fields (ternary "strategy" "updateStrategy" $deployment) $strategy }}
apiVersion: apps/v1
kind: {{ .Values.kind }}
metadata:
  name: {{ include "tidegate.name" . }}
  namespace: {{ quote .Release.Namespace }}
  {{- include "tidegate.tags" (dict "root" . "labels" .Values.labels "annotations" .Values.annotations) | nindent 2 }}
spec:
  {{- include "tidegate.fields" $fields | indent 2 }}
  selector:
    matchLabels: {{ include "tidegate.selector" . }}
  template:
    {{- include "tidegate.pod" . | nindent 4 }}
