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

{{- /* Another name, so that the DaemonSet's selector does not match the controller's pods. */}}
{{- define "nodemeta.controllerSelector" -}}
app.kubernetes.io/name: nodemeta-controller
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "nodemeta.controllerSettings" -}}
{{- mergeOverwrite (deepCopy .Values.settings) .Values.controller.settings | toYaml -}}
{{- end -}}
