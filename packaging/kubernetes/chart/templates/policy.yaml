{{- if .Values.admissionPolicy }}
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
  validations:
    - expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [request.name]
      message: nodemeta may change only the Node that its Pod runs on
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
