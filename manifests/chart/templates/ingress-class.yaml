{{- $class := .Values.ingressClass }}
{{- if $class.create }}
{{- range prepend ($class.aliases | default list) $class.name | uniq }}
{{- /* Helm would delete the class before the pods, which would then drop its Ingresses and blank their addresses. */}}
{{- $annotations := merge (dict "helm.sh/resource-policy" "keep") ($class.annotations | default dict) }}
{{- if and $class.default (eq . $class.name) }}
{{- $_ := set $annotations "ingressclass.kubernetes.io/is-default-class" "true" }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: {{ quote . }}
  {{- include "tidegate.tags" (dict "root" $ "annotations" $annotations) | nindent 2 }}
spec:
  controller: {{ quote $class.controller }}
{{- end }}
{{- end }}
