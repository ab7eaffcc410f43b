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

{{- /* After `helm upgrade --reuse-values`, values that the older chart lacked have no default. */}}
{{- define "nodemeta.hasAgent" -}}
{{- if dig "enabled" true (.Values.agent | default dict) }}true{{ end -}}
{{- end -}}

{{- define "nodemeta.image" -}}
{{- with .Values.image -}}
{{- ternary (print .repository ":" (.tag | default $.Chart.AppVersion)) (print .repository "@" .digest) (empty .digest) | quote -}}
{{- end -}}
{{- end -}}

{{- define "nodemeta.podLabels" -}}
{{- range $key, $value := .Values.podLabels }}
  {{- if hasKey (include "nodemeta.labels" $ | fromYaml) $key }}
    {{- fail (printf "the label %s is the chart's to set; take it out of podLabels" $key) }}
  {{- end }}
        {{ quote $key }}: {{ quote $value }}
{{- end }}
{{- end -}}

{{- /* A container's arguments for a map of settings. Without toJson, 1234567 would become 1.234567e+06. */}}
{{- define "nodemeta.flags" -}}
{{- range $key, $value := . }}
{{- range ternary $value (list $value) (kindIs "slice" $value) }}
            - {{ printf "--%s=%s" $key (ternary . (toJson .) (kindIs "string" .)) | quote }}
{{- end }}
{{- end }}
{{- end -}}
