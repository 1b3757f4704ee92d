{{- define "tidegate.name" -}}
{{- $usual := ternary .Release.Name (printf "%s-tidegate" .Release.Name) (contains "tidegate" .Release.Name) -}}
{{ .Values.fullnameOverride | default $usual | trunc 55 | trimSuffix "-" }}
{{- end }}

{{- define "tidegate.accountName" -}}
{{ .Values.serviceAccount.name | default (include "tidegate.name" .) }}
{{- end }}

{{- define "tidegate.internalServiceName" -}}
{{ include "tidegate.name" . | trunc 54 | trimSuffix "-" }}-internal
{{- end }}

{{- define "tidegate.selector" -}}
{"app.kubernetes.io/name": "tidegate", "app.kubernetes.io/instance": {{ .Release.Name | quote }}}
{{- end }}

{{/* Makes text of each value of a map, since `--set` and YAML read `true` and `80` as something else. */}}
{{- define "tidegate.texts" -}}
{{- $texts := dict }}
{{- range $key, $value := . }}
{{- if not (kindIs "invalid" $value) }}
{{- $_ := set $texts $key (ternary $value (toJson $value) (kindIs "string" $value)) }}
{{- end }}
{{- end }}
{{- toJson $texts }}
{{- end }}

{{/*
An object's labels and annotations. It takes a dict of `root`, and optionally of the object's own `labels` and
`annotations`. No label overrides the selector's.
*/}}
{{- define "tidegate.tags" -}}
{{- $selector := include "tidegate.selector" .root | fromJson -}}
labels: {{ include "tidegate.texts" (mergeOverwrite (dict) (.root.Values.commonLabels | default dict) (.labels | default dict) $selector) }}
{{- with .annotations }}
annotations: {{ include "tidegate.texts" . }}
{{- end }}
{{- end }}

{{/* The same, for an object that has none of its own. */}}
{{- define "tidegate.labels" -}}
{{ include "tidegate.tags" (dict "root" .) }}
{{- end }}

{{/* Writes each entry of a dict that is set as a field. false and 0 count as set. */}}
{{- define "tidegate.fields" -}}
{{- range $field, $value := . }}
{{- if not (has (toJson $value) (list "null" `""` "[]" "{}")) }}
{{ $field }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{- define "tidegate.image" -}}
{{- $image := .Values.image }}
{{- $tag := $image.tag | default .Chart.AppVersion }}
{{- $tag = ternary $tag (toJson $tag) (kindIs "string" $tag) }}
{{- if and $image.waf (not (hasSuffix "-waf" $tag)) }}{{ $tag = print $tag "-waf" }}{{ end }}
{{- $image.repository }}:{{ $tag }}{{ with $image.digest }}@{{ . }}{{ end }}
{{- end }}

{{/* service, nodes or list */}}
{{- define "tidegate.addressSource" -}}
{{ if kindIs "slice" .Values.status.address }}list{{ else }}{{ .Values.status.address }}{{ end }}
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
  {{ include "tidegate.labels" $root }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 1 }}, name: {{ index . 2 }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "tidegate.accountName" $root }}, namespace: {{ quote $root.Release.Namespace }}}
{{- end }}
