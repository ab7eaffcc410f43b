{{- include "nodemeta.defaults" . }}
{{- if .Values.controller.enabled }}
{{- $controller := .Values.controller }}
{{- /* These two keep an agent from the cloud's API, and would keep the controller from starting. */}}
{{- $settings := mergeOverwrite (omit .Values.settings "api" "offline") ($controller.settings | default dict) }}
{{- range $key := list "root" "listen" "sync-node" "initialize-node" "lifecycle" "approve-serving-certs" "lease" "node-name" "kubeconfig" "kube-api-server" }}
  {{- if hasKey $settings $key }}
    {{- fail (printf "the setting %s is the chart's to set; see controller.syncNode, initializeNode, lifecycle, approveServingCerts and listen" $key) }}
  {{- end }}
{{- end }}
{{- $name := print (include "nodemeta.name" .) "-controller" }}
{{- $address := $controller.listen.address }}
{{- $port := int $controller.listen.port }}
{{- if and .Values.agent.enabled (eq $port (int .Values.listen.port)) }}
  {{- fail "controller.listen.port is the agent's too, so no node would have room for the controller; change one" }}
{{- end }}
{{- $probed := get (dict "0.0.0.0" "127.0.0.1" "::" "::1") $address | default $address -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nodemeta.labels" . | nindent 4 }}
spec:
  replicas: {{ $controller.replicas }}
  # Its port is the host's, so a new pod may need an old one's place. Recreate would wait for a pod on a dead node.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: {{ toJson $controller.maxUnavailable }}}
  selector:
    matchLabels:
      {{- include "nodemeta.controllerSelector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "nodemeta.controllerSelector" . | nindent 8 }}
        {{- include "nodemeta.podLabels" . }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      # It must start on a cluster whose Nodes are all uninitialised, with no CNI and no cluster DNS.
      hostNetwork: true
      dnsPolicy: Default
      enableServiceLinks: false
      priorityClassName: {{ $controller.priorityClassName | quote }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $key := list "nodeSelector" "affinity" }}
      {{- with get $controller $key }}
      {{ $key }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- $tolerations := $controller.tolerations | default list }}
      {{- range $controller.startupTaints }}
        {{- $tolerations = append $tolerations (dict "key" . "operator" "Exists") }}
      {{- end }}
      {{- with $tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        fsGroup: 65534
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: nodemeta
          image: {{ include "nodemeta.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          # `kubectl logs` cannot work before the Node has an address, but `kubectl describe pod` can.
          terminationMessagePolicy: FallbackToLogsOnError
          args:
            - controller
            - --lifecycle={{ $controller.lifecycle }}
            - --lease={{ .Release.Namespace }}/{{ $name }}
            - {{ printf (ternary "--listen=[%s]:%d" "--listen=%s:%d" (contains ":" $address)) $address $port | quote }}
            {{- if $controller.syncNode }}
            - --sync-node
            {{- end }}
            {{- if $controller.initializeNode }}
            - --initialize-node
            {{- end }}
            {{- if $controller.approveServingCerts }}
            - --approve-serving-certs
            {{- end }}
            {{- with .Values.kubeApiServer }}
            - {{ print "--kube-api-server=" . | quote }}
            {{- end }}
            {{- include "nodemeta.flags" $settings }}
          env:
            - name: NODEMETA_NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ $port }}}
          {{- range $probe, $path := dict "livenessProbe" "/healthz" "readinessProbe" "/readyz" }}
          {{ $probe }}:
            httpGet: {host: {{ $probed | quote }}, port: metrics, path: {{ $path }}}
            periodSeconds: 10
            timeoutSeconds: 5
          {{- end }}
          resources:
            {{- toYaml $controller.resources | nindent 12 }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            # The whole folder, since a file that is mounted by subPath does not follow its Secret.
            - {name: credentials, mountPath: /etc/kubernetes, readOnly: true}
            {{- with $controller.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: credentials
          secret:
            secretName: {{ required "controller.credentialsSecret must name a Secret with the cloud's config" $controller.credentialsSecret | quote }}
            defaultMode: 0440
        {{- with $controller.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
