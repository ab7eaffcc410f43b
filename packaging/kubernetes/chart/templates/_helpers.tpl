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

{{- /* Fills in what an older chart's values lack, after `helm upgrade --reuse-values`. Every template starts with it. */}}
{{- define "nodemeta.defaults" -}}
{{- /* Only once, since a second pass would take a null that the first has dropped for a value that is lacking. */}}
{{- if not .hasDefaults }}
{{- $_ := set . "hasDefaults" true }}
{{- $later := .Files.Get "later-values.yaml" | fromYaml }}
{{- $values := mergeOverwrite dict (deepCopy .Values) }}
{{- /* 0.2.0 brought these, and nobody has a reason to remove them. */}}
{{- range $section, $key := dict "image" "digest" "podMonitor" "interval" "grafanaDashboard" "enabled" "controller" "syncNode" }}
  {{- if not (hasKey (get $.Values $section | default dict) $key) }}
    {{- $values = mergeOverwrite (deepCopy $later.removable) $values }}
  {{- end }}
{{- end }}
{{- include "nodemeta.dropNulls" $values }}
{{- $_ := set . "Values" (mergeOverwrite $later.always $values) }}
{{- end }}
{{- end -}}

{{- /* Helm drops a null only where it finds a default to remove, and with --reuse-values it finds none. */}}
{{- define "nodemeta.dropNulls" -}}
{{- range $key, $value := . }}
  {{- if kindIs "invalid" $value }}{{ $_ := unset $ $key }}{{ else if kindIs "map" $value }}{{ include "nodemeta.dropNulls" $value }}{{ end }}
{{- end }}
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
