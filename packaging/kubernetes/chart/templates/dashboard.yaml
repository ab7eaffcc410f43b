{{- include "nodemeta.defaults" . }}
{{- if (.Values.grafanaDashboard).enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "nodemeta.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "nodemeta.labels" . | fromYaml) (.Values.grafanaDashboard.labels | default dict) | toYaml | nindent 4 }}
data:
  nodemeta.json: |
    {{- .Files.Get "dashboard.json" | trim | nindent 4 }}
{{- end }}
