{{- define "tidegate.name" -}}
{{ ternary .Release.Name (printf "%s-tidegate" .Release.Name) (contains "tidegate" .Release.Name) | trunc 55 | trimSuffix "-" }}
{{- end }}

{{- define "tidegate.labels" -}}
{"app.kubernetes.io/name": "tidegate", "app.kubernetes.io/instance": {{ .Release.Name | quote }}}
{{- end }}

{{/* service, nodes or list */}}
{{- define "tidegate.addressSource" -}}
{{- if kindIs "slice" .Values.status.address }}list
{{- else if has .Values.status.address (list "service" "nodes") }}{{ .Values.status.address }}
{{- else }}{{ fail "status.address must be service, nodes, or a list of addresses" }}
{{- end }}
{{- end }}

{{/* Takes the root, the role's kind, its name, and the namespace to bind it in (empty for all). */}}
{{- define "tidegate.binding" -}}
{{- $root := index . 0 }}{{ $namespace := index . 3 -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if not $namespace }}Cluster{{ end }}RoleBinding
metadata:
  name: {{ index . 2 }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{ include "tidegate.labels" $root }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 1 }}, name: {{ index . 2 }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "tidegate.name" $root }}, namespace: {{ quote $root.Release.Namespace }}}
{{- end }}
