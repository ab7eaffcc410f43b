{{- include "nodemeta.defaults" . }}
{{- if .Values.agent.enabled }}
{{- range $key := list "root" "listen" "sync-node" "initialize-node" "node-name" "kubeconfig" "kube-api-server" "output-dir" "state-dir" }}
  {{- if hasKey $.Values.settings $key }}
    {{- fail (printf "settings.%s is the chart's to set; see initializeNode, kubeApiServer and listen" $key) }}
  {{- end }}
{{- end }}
{{- $paths := list }}
{{- range $cloud, $list := .Values.hostPaths }}
  {{- if or (eq $cloud "all") (eq $cloud ($.Values.settings.provider | default $cloud)) }}
    {{- $paths = concat $paths $list }}
  {{- end }}
{{- end }}
{{- if .Values.configDrive.readDevice }}
  {{- $paths = append $paths "/dev" }}
{{- end }}
{{- $paths = uniq $paths }}
{{- $address := .Values.listen.address }}
{{- $port := int .Values.listen.port }}
{{- $probed := get (dict "0.0.0.0" "127.0.0.1" "::" "::1") $address | default $address -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "nodemeta.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nodemeta.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "nodemeta.selector" . | nindent 6 }}
  updateStrategy:
    {{- with .Values.updateStrategy }}
    {{- toYaml . | nindent 4 }}
    {{- else }}
    rollingUpdate: {maxUnavailable: 10%}
    {{- end }}
  template:
    metadata:
      labels:
        {{- include "nodemeta.labels" . | nindent 8 }}
        {{- include "nodemeta.podLabels" . }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "nodemeta.name" . }}
      # It must work before the CNI and cluster DNS do, and see the host's interfaces.
      hostNetwork: true
      dnsPolicy: Default
      enableServiceLinks: false
      priorityClassName: {{ .Values.priorityClassName | quote }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "affinity" "tolerations" }}
      {{- with get $.Values $key }}
      {{ $key }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: nodemeta
          image: {{ include "nodemeta.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          # `kubectl logs` cannot work before the Node has an address, but `kubectl describe pod` can.
          terminationMessagePolicy: FallbackToLogsOnError
          args:
            - run
            - --root=/host
            - --sync-node
            - {{ printf (ternary "--listen=[%s]:%d" "--listen=%s:%d" (contains ":" $address)) $address $port | quote }}
            {{- if .Values.initializeNode }}
            - --initialize-node
            {{- end }}
            {{- with .Values.kubeApiServer }}
            - {{ print "--kube-api-server=" . | quote }}
            {{- end }}
            {{- if .Values.configDrive.hostPath }}
            - --config-drive=/config-drive
            {{- end }}
            {{- include "nodemeta.flags" .Values.settings }}
          env:
            - name: NODEMETA_NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ $port }}}
          livenessProbe:
            httpGet: {host: {{ $probed | quote }}, port: metrics, path: /healthz}
            periodSeconds: 30
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {host: {{ $probed | quote }}, port: metrics, path: /readyz}
            periodSeconds: 30
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            # Only root may read DMI's product_uuid.
            runAsUser: 0
            readOnlyRootFilesystem: true
            {{- if .Values.configDrive.readDevice }}
            privileged: true
            {{- else }}
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            {{- end }}
          volumeMounts:
            - {name: output, mountPath: /host/run/nodemeta}
            - {name: state, mountPath: /host/var/lib/nodemeta}
            {{- range $index, $path := $paths }}
            - {name: host-{{ $index }}, mountPath: {{ print "/host" $path | quote }}, readOnly: true}
            {{- end }}
            {{- if .Values.configDrive.hostPath }}
            - {name: config-drive, mountPath: /config-drive, readOnly: true}
            {{- end }}
            {{- if .Values.credentialsSecret }}
            - {name: credentials, mountPath: /host/etc/kubernetes, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        # Shared with nodemeta.service, so that the lock lets only one of the two write.
        - name: output
          hostPath: {path: /run/nodemeta, type: DirectoryOrCreate}
        - name: state
          hostPath: {path: /var/lib/nodemeta, type: DirectoryOrCreate}
        {{- range $index, $path := $paths }}
        - name: host-{{ $index }}
          hostPath: {path: {{ quote $path }}}
        {{- end }}
        {{- with .Values.configDrive.hostPath }}
        - name: config-drive
          hostPath: {path: {{ quote . }}}
        {{- end }}
        {{- with .Values.credentialsSecret }}
        - name: credentials
          secret: {secretName: {{ quote . }}, defaultMode: 0400}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
