{{- $name := include "tidegate.name" . }}
{{- $metrics := .Values.metrics }}
{{- $prefix := print $metrics.prefix "_" }}
{{- $component := dict "app.kubernetes.io/component" "monitoring" }}
{{- if or $metrics.enabled $metrics.serviceMonitor.enabled }}
# Apart from the Service for traffic, so that a load balancer never exposes the admin port.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-metrics
  namespace: {{ quote .Release.Namespace }}
  {{- $labels := merge (dict) $component ($metrics.service.labels | default dict) }}
  {{- include "tidegate.tags" (dict "root" . "labels" $labels "annotations" $metrics.service.annotations) | nindent 2 }}
spec:
  clusterIP: None
  selector: {{ include "tidegate.selector" . }}
  ports:
    - {name: admin, port: {{ int .Values.containerPort.admin }}, targetPort: admin}
{{- end }}
{{- with $metrics.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ .namespace | default $.Release.Namespace | quote }}
  {{- include "tidegate.tags" (dict "root" $ "labels" .additionalLabels) | nindent 2 }}
spec:
  jobLabel: app.kubernetes.io/name
  namespaceSelector: {matchNames: [{{ quote $.Release.Namespace }}]}
  selector:
    matchLabels: {{ merge (include "tidegate.selector" $ | fromJson) $component | toJson }}
  endpoints:
    - port: admin
      # `namespace` and `service` stay the Ingress's, and do not become exported_namespace and exported_service.
      honorLabels: true
      {{- $fields := pick . "scrapeTimeout" "relabelings" "metricRelabelings" }}
      {{- include "tidegate.fields" (set $fields "interval" .scrapeInterval) | indent 6 }}
{{- end }}
{{- end }}
{{- with $metrics.prometheusRule }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ .namespace | default $.Release.Namespace | quote }}
  {{- include "tidegate.tags" (dict "root" $ "labels" .additionalLabels) | nindent 2 }}
spec:
  groups:
    {{- range ($.Files.Get "monitoring/alerts.yaml" | replace "tidegate_" $prefix | fromYaml).spec.groups }}
    - {{ toJson . }}
    {{- end }}
    {{- with .rules }}
    - {name: tidegate.custom, rules: {{ toJson . }} }
    {{- end }}
{{- end }}
{{- end }}
{{- with $metrics.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ .namespace | default $.Release.Namespace | quote }}
  {{- include "tidegate.tags" (dict "root" $ "labels" .labels "annotations" .annotations) | nindent 2 }}
data:
  {{ $name }}.json: {{ $.Files.Get "monitoring/dashboard.json" | replace "tidegate_" $prefix | toJson }}
{{- end }}
{{- end }}
