# RBAC cannot limit a right to the names with one ending, so this does. It names the ServiceAccount, as the bindings
# of the base do: if you change the namespace there, change it here too, or the rights are not confined.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tidegate-gateways
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], resources: [services], operations: [CREATE, UPDATE, DELETE]}
      - {apiGroups: [discovery.k8s.io], apiVersions: ["*"], resources: [endpointslices], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
    - name: by-tidegate
      expression: request.userInfo.username == 'system:serviceaccount:tidegate:tidegate'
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
  name: tidegate-gateways
spec:
  policyName: tidegate-gateways
  validationActions: [Deny]
