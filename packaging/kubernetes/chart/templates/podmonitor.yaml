{{- include "nodemeta.defaults" . }}
{{- if (.Values.podMonitor).enabled }}
{{- $name := include "nodemeta.name" . }}
{{- $parts := list }}
{{- if .Values.agent.enabled }}
  {{- $parts = append $parts (dict "name" $name "selector" "nodemeta.selector" "key" "listen" "listen" .Values.listen) }}
{{- end }}
{{- if .Values.controller.enabled }}
  {{- $parts = append $parts (dict "name" (print $name "-controller") "selector" "nodemeta.controllerSelector" "key" "controller.listen" "listen" .Values.controller.listen) }}
{{- end }}
{{- range $parts }}
{{- if regexMatch "^(127[.].*|::1|localhost)$" .listen.address }}
  {{- fail (printf "podMonitor: Prometheus cannot reach %s; set %s.address to 0.0.0.0 or ::" .listen.address .key) }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge (include "nodemeta.labels" $ | fromYaml) ($.Values.podMonitor.labels | default dict) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include .selector $ | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      {{- with $.Values.podMonitor.interval }}
      interval: {{ . }}
      {{- end }}
      # An alert then names the Node, not its address.
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
{{- end }}
{{- end }}
