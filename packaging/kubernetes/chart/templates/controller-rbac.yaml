{{- include "nodemeta.defaults" . }}
{{- if .Values.controller.enabled }}
{{- $controller := .Values.controller }}
{{- $name := print (include "nodemeta.name" .) "-controller" }}
{{- $verbs := list "list" "watch" }}
{{- if or $controller.syncNode $controller.initializeNode (ne $controller.lifecycle "report") }}
  {{- $verbs = append $verbs "patch" }}
{{- end }}
{{- if eq $controller.lifecycle "delete" }}
  {{- $verbs = append $verbs "delete" }}
{{- end }}
{{- $clusterWide := list (dict "apiGroups" (list "") "resources" (list "nodes") "verbs" $verbs) }}
{{- if $controller.initializeNode }}
  {{- $clusterWide = append $clusterWide (dict "apiGroups" (list "") "resources" (list "nodes/status") "verbs" (list "patch")) }}
{{- end }}
{{- if $controller.approveServingCerts }}
  {{- $certificates := dict "apiGroups" (list "certificates.k8s.io") }}
  {{- $clusterWide = append $clusterWide (merge (dict "resources" (list "certificatesigningrequests") "verbs" (list "get" "list" "watch")) $certificates) }}
  {{- $clusterWide = append $clusterWide (merge (dict "resources" (list "certificatesigningrequests/approval") "verbs" (list "update")) $certificates) }}
  {{- /* This one signer alone, so that it cannot approve a client certificate. */}}
  {{- $clusterWide = append $clusterWide (merge (dict "resources" (list "signers") "resourceNames" (list "kubernetes.io/kubelet-serving") "verbs" (list "approve")) $certificates) }}
{{- end }}
{{- $leases := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") }}
{{- /* A name cannot limit `create`, so the controller makes its Lease under a right that has none. */}}
{{- $own := list (merge (dict "verbs" (list "create")) $leases) (merge (dict "verbs" (list "get" "patch") "resourceNames" (list $name)) $leases) }}
{{- $rivalNames := list "cloud-controller-manager" }}
{{- range list "openstack" "cloudstack" "qingcloud" "ovirt" "proxmox" "vsphere" }}
  {{- $rivalNames = append $rivalNames (print "cloud-controller-manager-" .) }}
{{- end }}
{{- $rival := list (merge (dict "verbs" (list "get") "resourceNames" $rivalNames) $leases) }}
{{- $events := list (dict "apiGroups" (list "") "resources" (list "events") "verbs" (list "create")) }}
{{- $roles := list (list "" "" $clusterWide) (list "-lease" .Release.Namespace $own) (list "-cloud-controller" "kube-system" $rival) (list "-events" "default" $events) }}
{{- if has $controller.lifecycle (list "evict" "delete") }}
  {{- $roles = append $roles (list "-heartbeats" "kube-node-lease" (list (merge (dict "verbs" (list "get")) $leases))) }}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nodemeta.labels" . | nindent 4 }}
{{- range $role := $roles }}
{{- $namespace := index $role 1 }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- range $suffix := list "" "Binding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}{{ $suffix }}
metadata:
  name: {{ $name }}{{ first $role }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "nodemeta.labels" $ | nindent 4 }}
{{- if $suffix }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}{{ first $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}
{{- else }}
rules:
  {{- toYaml (last $role) | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
