{{- if .Values.gatewayAPI.enabled }}
{{- $name := include "tidegate.name" . }}
{{- with .Values.gatewayAPI.gatewayClass }}
{{- if .create }}
{{- /* Helm would delete the class before the pods, which would then drop its Gateways while they drain. */}}
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: {{ quote .name }}
  {{- include "tidegate.tags" (dict "root" $ "annotations" (dict "helm.sh/resource-policy" "keep")) | nindent 2 }}
spec:
  controllerName: {{ quote $.Values.gatewayAPI.controllerName }}
  {{- with .config }}
  parametersRef: {group: tidegate.dev, kind: ProxyConfig, name: {{ quote . }}}
  {{- end }}
{{- end }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-gateways
  {{ include "tidegate.labels" . }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], resources: [services], operations: [CREATE, UPDATE, DELETE]}
      - {apiGroups: [discovery.k8s.io], apiVersions: ["*"], resources: [endpointslices], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
    - name: by-tidegate
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "tidegate.accountName" . }}'
  variables:
    - name: versions
      expression: "[object, oldObject].filter(each, each != null)"
  validations:
    - message: tidegate may write only the Services that Gateways own
      expression: >-
        request.resource.resource != 'services' || variables.versions.all(each,
        each.metadata.name.endsWith('-tidegate') &&
        has(each.metadata.ownerReferences) && each.metadata.ownerReferences.exists(owner, owner.kind == 'Gateway'))
    - message: tidegate may give no Service externalIPs or an externalName
      expression: >-
        request.resource.resource != 'services' || object == null ||
        (!has(object.spec.externalName) && object.spec.?externalIPs.orValue([]).all(address,
        oldObject != null && address in oldObject.spec.?externalIPs.orValue([])))
    - message: tidegate may write only the EndpointSlices of Gateways
      expression: >-
        request.resource.resource != 'endpointslices' || variables.versions.all(each,
        each.metadata.?labels['kubernetes.io/service-name'].orValue('').endsWith('-tidegate') &&
        each.metadata.?labels['endpointslice.kubernetes.io/managed-by'].orValue('') == 'tidegate.dev')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-gateways
  {{ include "tidegate.labels" . }}
spec:
  policyName: {{ $name }}-gateways
  validationActions: [Deny]
{{- end }}
