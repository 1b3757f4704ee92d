{{/* A Service for traffic. It takes a dict of `root`, the Service's `name`, and its `values`. */}}
{{- define "tidegate.service" -}}
{{- $root := .root }}
{{- $service := deepCopy .values }}
{{- $annotations := $service.annotations | default dict }}
{{- if not $root.Values.service.fixedAddress }}
{{- $service = omit $service "loadBalancerIP" "externalIPs" "clusterIP" "nodePorts" "healthCheckNodePort" }}
{{- $fixed := `(?i)eip-allocations|(ipv[46]|ip)-address|load-?balancer-?(name|id|ips?|ipv[46])$|` }}
{{- $fixed = print $fixed `pip-name|dns-label-name|lbipam.*/ips$|elb\.id$|reserved-ip|hetzner\.cloud/name$` }}
{{- /* external-dns deletes a name that no Service asks for, so the names come as soon as the address is published. */}}
{{- if not $root.Values.status.update }}{{ $fixed = print $fixed `|^external-dns\..*hostname$` }}{{ end }}
{{- range keys $annotations }}
{{- if and (regexMatch $fixed .) (not (hasSuffix "-type" .)) }}{{ $_ := unset $annotations . }}{{ end }}
{{- end }}
{{- end }}
{{- $fields := pick $service "type" "clusterIP" "externalIPs" "ipFamilyPolicy" "ipFamilies" "sessionAffinity" "trafficDistribution" }}
{{- $nodePorts := dict }}
{{- if ne $service.type "ClusterIP" }}
{{- $nodePorts = $service.nodePorts | default dict }}
{{- range list "externalTrafficPolicy" "healthCheckNodePort" "allocateLoadBalancerNodePorts" "loadBalancerClass" "loadBalancerIP" "loadBalancerSourceRanges" }}
{{- $_ := set $fields . (index $service .) }}
{{- end }}
{{- end }}
{{- $podPorts := dict }}
{{- range include "tidegate.ports" $root | fromJsonArray }}{{ $_ := set $podPorts .name true }}{{ end -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ .name }}
  namespace: {{ quote $root.Release.Namespace }}
  {{- include "tidegate.tags" (dict "root" $root "labels" $service.labels "annotations" $annotations) | nindent 2 }}
spec:
  {{- include "tidegate.fields" $fields | indent 2 }}
  selector: {{ include "tidegate.selector" $root }}
  ports:
    {{- range $scheme, $isOn := dict "http" $service.enableHttp "https" $service.enableHttps }}
    {{- if $isOn }}
    {{- $target := get $service.targetPorts $scheme }}
    {{- if and (kindIs "string" $target) (not (hasKey $podPorts $target)) (not $root.Values.extraContainers) }}
    {{- fail (printf "targetPorts.%s is %s, which containerPort lacks" $scheme $target) }}
    {{- end }}
    - name: {{ $scheme }}
      port: {{ int (get $service.ports $scheme) }}
      targetPort: {{ toJson $target }}
      {{- if $service.appProtocol }}
      appProtocol: {{ $scheme }}
      {{- end }}
      {{- with get $nodePorts $scheme }}
      nodePort: {{ int . }}
      {{- end }}
    {{- end }}
    {{- end }}
    {{- range $protocol, $ports := dict "tcp" $root.Values.tcpPorts "udp" $root.Values.udpPorts }}
    {{- range $ports }}
    {{- $name := printf "%s-%d" $protocol (int .) }}
    {{- if not (has $name ($service.withoutPorts | default list)) }}
    - name: {{ $name }}
      port: {{ int . }}
      targetPort: {{ $name }}
      protocol: {{ upper $protocol }}
      {{- with get $nodePorts $name }}
      nodePort: {{ int . }}
      {{- end }}
    {{- end }}
    {{- end }}
    {{- end }}
{{- end }}
