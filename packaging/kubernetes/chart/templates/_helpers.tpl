{{- define "nodemeta.name" -}}
{{- ternary .Release.Name (printf "%s-nodemeta" .Release.Name) (contains "nodemeta" .Release.Name) -}}
{{- end -}}

{{- define "nodemeta.selector" -}}
app.kubernetes.io/name: nodemeta
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "nodemeta.labels" -}}
{{ include "nodemeta.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end -}}
