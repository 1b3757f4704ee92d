{{- $service := .Values.service }}
{{- if $service.enabled }}
{{ include "tidegate.service" (dict "root" . "name" (include "tidegate.name" .) "values" $service) }}
{{- end }}
{{- if $service.internal.enabled }}
{{- $shared := pick $service "type" "externalTrafficPolicy" "appProtocol" "enableHttp" "enableHttps" "ports" "targetPorts" }}
{{- $internal := mergeOverwrite (deepCopy $shared) $service.internal }}
{{- if and (eq $internal.type "LoadBalancer") (not (or $internal.annotations $internal.loadBalancerClass $internal.loadBalancerSourceRanges)) }}
{{- fail "service.internal would be public; give it your cloud's annotation for an internal load balancer" }}
{{- end }}
---
{{ include "tidegate.service" (dict "root" . "name" (include "tidegate.internalServiceName" .) "values" $internal) }}
{{- end }}
