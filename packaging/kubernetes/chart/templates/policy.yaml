{{- include "nodemeta.defaults" . }}
{{- if and .Values.agent.enabled .Values.admissionPolicy }}
{{- if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version }}
  {{- fail (printf "admissionPolicy needs Kubernetes 1.30, not %s; with admissionPolicy=false, each pod can change every Node" .Capabilities.KubeVersion.Version) }}
{{- end }}
{{- $name := include "nodemeta.name" . -}}
# RBAC cannot say "its own Node". The node's name in a pod's token can.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-own-node
  labels:
    {{- include "nodemeta.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: ["*"]
        resources: [nodes, nodes/status]
  matchConditions:
    - name: agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}'
  variables:
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: oldLabels
      expression: oldObject.metadata.?labels.orValue({})
    - name: changedLabels
      expression: >-
        variables.labels.filter(key, variables.labels[?key] != variables.oldLabels[?key]) +
        variables.oldLabels.filter(key, !(key in variables.labels))
    - name: taints
      expression: object.?spec.?taints.orValue([])
    - name: oldTaints
      expression: oldObject.?spec.?taints.orValue([])
  validations:
    - expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [request.name]
      message: nodemeta may change only the Node that its Pod runs on
      reason: Forbidden
    # Whoever holds the node can read the pod's token. It must not lift NodeRestriction's limits.
    - expression: >-
        variables.changedLabels.all(key,
          !key.matches('(^|[.])(kubernetes|k8s)[.]io/') ||
          key.matches('(^|[.])(node|kubelet)[.]kubernetes[.]io/') ||
          key.matches('^(topology|failure-domain[.]beta)[.]kubernetes[.]io/(zone|region)$') ||
          key.matches('^kubernetes[.]io/(hostname|os|arch)$') ||
          key.matches('^beta[.]kubernetes[.]io/(instance-type|os|arch)$'))
      message: nodemeta may change only the labels that a kubelet may
      reason: Forbidden
    - expression: >-
        variables.taints == variables.oldTaints ||
        variables.taints == variables.oldTaints.filter(taint,
          taint.key != 'node.cloudprovider.kubernetes.io/uninitialized')
      message: nodemeta may remove the uninitialized taint, and change no other
      reason: Forbidden
    - expression: object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
      message: nodemeta may not change a Node's owners
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-own-node
  labels:
    {{- include "nodemeta.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}-own-node
  validationActions: [Deny]
{{- end }}
