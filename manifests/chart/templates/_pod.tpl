{{/* The flags of `tidegate run`, as a dict of variables. A flag is passed only where it differs from its default. */}}
{{- define "tidegate.flags" -}}
{{- $name := include "tidegate.name" . }}
{{- $source := include "tidegate.addressSource" . }}
{{- $flags := dict "SHUTDOWN_GRACE_PERIOD" .Values.shutdownGracePeriod }}
{{- if eq $source "list" }}
{{- $_ := set $flags "PUBLISH_STATUS_ADDRESS" (join "," .Values.status.address) }}
{{- else if eq $source "nodes" }}
{{- else if .Values.service.enabled }}
{{- $_ := set $flags "PUBLISH_SERVICE" $name }}
{{- else if .Values.service.internal.enabled }}
{{- $_ := set $flags "PUBLISH_SERVICE" (include "tidegate.internalServiceName" .) }}
{{- else }}
{{- fail "without a Service, set status.address to nodes or to a list of addresses" }}
{{- end }}
{{- if not .Values.status.update }}{{ $_ := set $flags "UPDATE_STATUS" "false" }}{{ end }}
{{- if .Values.topologyAwareRouting }}{{ $_ := set $flags "ENABLE_TOPOLOGY_AWARE_ROUTING" "true" }}{{ end }}
{{- with .Values.watchNamespace }}{{ $_ := set $flags "WATCH_NAMESPACE" . }}{{ end }}
{{- with .Values.watchNamespaceSelector }}{{ $_ := set $flags "WATCH_NAMESPACE_SELECTOR" . }}{{ end }}
{{- with .Values.ingressClass }}
{{- if ne .name "nginx" }}{{ $_ := set $flags "INGRESS_CLASS" .name }}{{ end }}
{{- if ne .controller "k8s.io/ingress-nginx" }}{{ $_ := set $flags "CONTROLLER_CLASS" .controller }}{{ end }}
{{- end }}
{{- if .Values.gatewayAPI.enabled }}
{{- $_ := set $flags "GATEWAY_API" "true" }}
{{- with .Values.gatewayAPI.controllerName }}
{{- if ne . "tidegate.dev/gateway" }}{{ $_ := set $flags "GATEWAY_CONTROLLER_NAME" . }}{{ end }}
{{- end }}
{{- /* A Gateway's own ports would be open on the nodes, and its Service needs endpoints to copy. */}}
{{- if or .Values.hostNetwork (not (or .Values.service.enabled .Values.service.internal.enabled)) }}
{{- $_ := set $flags "GATEWAY_SHARED_ONLY" "true" }}
{{- else if not .Values.service.enabled }}
{{- $_ := set $flags "GATEWAY_REPLICAS_SERVICE" (include "tidegate.internalServiceName" .) }}
{{- else if ne $name "tidegate" }}
{{- $_ := set $flags "GATEWAY_REPLICAS_SERVICE" $name }}
{{- end }}
{{- end }}
{{- with .Values.containerPort }}
{{- if ne (int .http) 80 }}{{ $_ := set $flags "HTTP_LISTEN" (printf ":%d" (int .http)) }}{{ end }}
{{- if ne (int .https) 443 }}{{ $_ := set $flags "HTTPS_LISTEN" (printf ":%d" (int .https)) }}{{ end }}
{{- if ne (int .admin) 10254 }}{{ $_ := set $flags "ADMIN_LISTEN" (printf ":%d" (int .admin)) }}{{ end }}
{{- end }}
{{- if ne .Values.metrics.detail "full" }}{{ $_ := set $flags "METRICS_DETAIL" .Values.metrics.detail }}{{ end }}
{{- if ne .Values.metrics.prefix "tidegate" }}{{ $_ := set $flags "METRICS_PREFIX" .Values.metrics.prefix }}{{ end }}
{{- if .Values.webhook.enabled }}
{{- $_ := set $flags "VALIDATING_WEBHOOK" (printf ":%d" (int .Values.containerPort.webhook)) }}
{{- if ne $name "tidegate" }}
{{- $_ := set $flags "VALIDATING_WEBHOOK_CONFIGURATION" (print $name "-webhook") }}
{{- $_ := set $flags "VALIDATING_WEBHOOK_SECRET" (print $name "-webhook") }}
{{- end }}
{{- end }}
{{- include "tidegate.texts" $flags }}
{{- end }}

{{/* The container's ports, as a list in JSON. */}}
{{- define "tidegate.ports" -}}
{{- $own := list "http" "https" "admin" "webhook" }}
{{- $ports := list }}
{{- range concat $own (without (keys .Values.containerPort | sortAlpha) "http" "https" "admin" "webhook") }}
{{- if or (ne . "webhook") $.Values.webhook.enabled }}
{{- $port := dict "name" . "containerPort" (int (get $.Values.containerPort .)) }}
{{- if and $.Values.hostPort.enabled (hasKey $.Values.hostPort.ports .) }}
{{- $_ := set $port "hostPort" (int (get $.Values.hostPort.ports .)) }}
{{- end }}
{{- $ports = append $ports $port }}
{{- end }}
{{- end }}
{{- range $protocol, $numbers := dict "tcp" .Values.tcpPorts "udp" .Values.udpPorts }}
{{- range $numbers }}
{{- $port := dict "name" (printf "%s-%d" $protocol (int .)) "containerPort" (int .) "protocol" (upper $protocol) }}
{{- if $.Values.hostPort.enabled }}{{ $_ := set $port "hostPort" (int .) }}{{ end }}
{{- $ports = append $ports $port }}
{{- end }}
{{- end }}
{{- $taken := dict }}
{{- range $ports }}
{{- $key := printf "%s %d" (.protocol | default "TCP") .containerPort }}
{{- if hasKey $taken $key }}{{ fail (printf "the ports %s and %s both have %s" (get $taken $key) .name $key) }}{{ end }}
{{- $_ := set $taken $key .name }}
{{- end }}
{{- toJson $ports }}
{{- end }}

{{- define "tidegate.podSecurityContext" -}}
{{- $context := deepCopy (.Values.podSecurityContext | default dict) }}
{{- if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}
{{- range list "runAsUser" "runAsGroup" }}
{{- if eq (int (get $context .)) 65532 }}{{ $_ := unset $context . }}{{ end }}
{{- end }}
{{- end }}
{{- /* Kubernetes hands capabilities to user 0 alone, and a pod cannot set the sysctls of the node's network. */}}
{{- if .Values.hostNetwork }}
{{- $_ := set $context "runAsNonRoot" false }}
{{- $_ := set $context "runAsUser" 0 }}
{{- end }}
{{- range $name, $value := include "tidegate.texts" .Values.sysctls | fromJson }}
{{- if not (and $.Values.hostNetwork (hasPrefix "net." $name)) }}
{{- $_ := set $context "sysctls" (append ($context.sysctls | default list) (dict "name" $name "value" $value)) }}
{{- end }}
{{- end }}
{{- toJson $context }}
{{- end }}

{{- define "tidegate.containerSecurityContext" -}}
{{- $context := deepCopy (.Values.containerSecurityContext | default dict) }}
{{- if .Values.hostNetwork }}
{{- $context = merge $context (dict "capabilities" (dict "add" (list "NET_BIND_SERVICE"))) }}
{{- end }}
{{- toJson $context }}
{{- end }}

{{- define "tidegate.pod" -}}
{{- $values := .Values -}}
metadata:
  {{- include "tidegate.tags" (dict "root" . "labels" $values.podLabels "annotations" $values.podAnnotations) | nindent 2 }}
spec:
  serviceAccountName: {{ include "tidegate.accountName" . }}
  enableServiceLinks: false
  {{- $fields := pick $values "terminationGracePeriodSeconds" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
  {{- $fields = merge $fields (pick $values "runtimeClassName" "imagePullSecrets" "dnsPolicy" "dnsConfig" "hostAliases") }}
  {{- $_ := set $fields "initContainers" $values.extraInitContainers }}
  {{- if $values.hostNetwork }}
  {{- $_ := set $fields "hostNetwork" true }}
  {{- $_ := set $fields "dnsPolicy" ($values.dnsPolicy | default "ClusterFirstWithHostNet") }}
  {{- end }}
  {{- include "tidegate.fields" $fields | indent 2 }}
  {{- with $values.topologySpreadConstraints }}
  topologySpreadConstraints:
    {{- range . }}
    {{- $own := dict "labelSelector" (dict "matchLabels" (include "tidegate.selector" $ | fromJson)) }}
    - {{ ternary . (merge (deepCopy .) $own) (hasKey . "labelSelector") | toJson }}
    {{- end }}
  {{- end }}
  securityContext: {{ include "tidegate.podSecurityContext" . }}
  containers:
    - name: tidegate
      image: {{ include "tidegate.image" . | quote }}
      args: {{ concat (list "run" (print "--config=" $values.config)) ($values.extraArgs | default list) | toJson }}
      env:
        - name: POD_NAME
          valueFrom: {fieldRef: {fieldPath: metadata.name}}
        - name: POD_NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
        - name: NODE_NAME
          valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
        {{- $flags := include "tidegate.flags" . | fromJson }}
        {{- range $values.extraEnvs }}
        {{- if hasPrefix "TIDEGATE_" .name }}{{ $_ := unset $flags (trimPrefix "TIDEGATE_" .name) }}{{ end }}
        - {{ toJson . }}
        {{- end }}
        {{- range $flag, $value := $flags }}
        - {name: TIDEGATE_{{ $flag }}, value: {{ quote $value }}}
        {{- end }}
      ports: {{ include "tidegate.ports" . }}
      {{- $fields = pick $values "startupProbe" "livenessProbe" "readinessProbe" "resources" "envFrom" }}
      {{- $_ := set $fields "imagePullPolicy" $values.image.pullPolicy }}
      {{- include "tidegate.fields" $fields | indent 6 }}
      securityContext: {{ include "tidegate.containerSecurityContext" . }}
      volumeMounts:
        - {name: spill, mountPath: /tmp}
        {{- range $values.extraVolumeMounts }}
        - {{ toJson . }}
        {{- end }}
    {{- range $values.extraContainers }}
    - {{ toJson . }}
    {{- end }}
  volumes:
    - {name: spill, emptyDir: {sizeLimit: {{ toJson $values.spillSizeLimit }} }}
    {{- range $values.extraVolumes }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
