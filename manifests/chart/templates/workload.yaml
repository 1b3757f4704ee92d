{{- $name := include "tidegate.name" . }}
{{- $source := include "tidegate.addressSource" . }}
{{- $labels := include "tidegate.labels" . }}
{{- if not (has .Values.kind (list "Deployment" "DaemonSet")) }}{{ fail "kind must be Deployment or DaemonSet" }}{{ end }}
{{- if and .Values.watchNamespace .Values.watchNamespaceSelector }}
{{- fail "set watchNamespace or watchNamespaceSelector, not both" }}
{{- end }}
{{- $deployment := eq .Values.kind "Deployment" }}

{{- /* A flag is passed only where it differs from its default. */}}
{{- $flags := dict "SHUTDOWN_GRACE_PERIOD" .Values.shutdownGracePeriod }}
{{- if eq $source "service" }}{{ $_ := set $flags "PUBLISH_SERVICE" $name }}{{ end }}
{{- if eq $source "list" }}{{ $_ := set $flags "PUBLISH_STATUS_ADDRESS" (join "," .Values.status.address) }}{{ end }}
{{- if not .Values.status.update }}{{ $_ := set $flags "UPDATE_STATUS" "false" }}{{ end }}
{{- if .Values.topologyAwareRouting }}{{ $_ := set $flags "ENABLE_TOPOLOGY_AWARE_ROUTING" "true" }}{{ end }}
{{- with .Values.watchNamespace }}{{ $_ := set $flags "WATCH_NAMESPACE" . }}{{ end }}
{{- with .Values.watchNamespaceSelector }}{{ $_ := set $flags "WATCH_NAMESPACE_SELECTOR" . }}{{ end }}
{{- with .Values.ingressClass }}
{{- if ne .name "nginx" }}{{ $_ := set $flags "INGRESS_CLASS" .name }}{{ end }}
{{- if ne .controller "k8s.io/ingress-nginx" }}{{ $_ := set $flags "CONTROLLER_CLASS" .controller }}{{ end }}
{{- end }}
{{- if .Values.webhook.enabled }}
{{- $_ := set $flags "VALIDATING_WEBHOOK" ":8443" }}
{{- if ne $name "tidegate" }}
{{- $_ := set $flags "VALIDATING_WEBHOOK_CONFIGURATION" (print $name "-webhook") }}
{{- $_ := set $flags "VALIDATING_WEBHOOK_SECRET" (print $name "-webhook") }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: {{ .Values.kind }}
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ $labels }}
spec:
  {{- if and $deployment (not (kindIs "invalid" .Values.replicas)) }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  minReadySeconds: 5
  {{ ternary "strategy" "updateStrategy" $deployment }}:
    rollingUpdate:
      maxSurge: {{ ternary 0 1 .Values.hostNetwork }}
      maxUnavailable: {{ ternary 1 0 .Values.hostNetwork }}
  selector:
    matchLabels: {{ $labels }}
  template:
    metadata:
      labels: {{ merge (fromJson $labels) .Values.podLabels | toJson }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      {{- range $field, $value := pick .Values "nodeSelector" "tolerations" "affinity" "priorityClassName" "imagePullSecrets" }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ $labels }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      securityContext:
        runAsNonRoot: {{ not .Values.hostNetwork }}
        runAsUser: {{ ternary 0 65532 .Values.hostNetwork }}
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
        {{- if not .Values.hostNetwork }}
        sysctls:
          - {name: net.ipv4.ip_unprivileged_port_start, value: "0"}
        {{- end }}
      {{- with .Values.extraInitContainers }}
      initContainers: {{ toJson . }}
      {{- end }}
      containers:
        - name: tidegate
          image: {{ quote .Values.image }}
          args: {{ concat (list "run" (print "--config=" .Values.config)) .Values.extraArgs | toJson }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            {{- range $flag, $value := $flags }}
            - {name: TIDEGATE_{{ $flag }}, value: {{ quote $value }}}
            {{- end }}
          ports:
            - {name: http, containerPort: 80}
            - {name: https, containerPort: 443}
            - {name: admin, containerPort: 10254}
            {{- if .Values.webhook.enabled }}
            - {name: webhook, containerPort: 8443}
            {{- end }}
            {{- range $protocol, $ports := dict "tcp" .Values.tcpPorts "udp" .Values.udpPorts }}
            {{- range $ports }}
            - {name: {{ $protocol }}-{{ int . }}, containerPort: {{ int . }}, protocol: {{ upper $protocol }}}
            {{- end }}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
            failureThreshold: 5
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              {{- if .Values.hostNetwork }}
              add: [NET_BIND_SERVICE]
              {{- end }}
          volumeMounts:
            - {name: spill, mountPath: /tmp}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
        {{- range .Values.extraContainers }}
        - {{ toJson . }}
        {{- end }}
      volumes:
        - {name: spill, emptyDir: {sizeLimit: {{ toJson .Values.spillSizeLimit }} }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
{{- if $deployment }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ $labels }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ $labels }}
{{- end }}
