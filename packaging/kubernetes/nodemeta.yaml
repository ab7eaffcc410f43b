# Made from the Helm chart by packaging/kubernetes/render.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodemeta
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: nodemeta
    app.kubernetes.io/instance: "nodemeta"
    app.kubernetes.io/version: "0.3.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodemeta
  labels:
    app.kubernetes.io/name: nodemeta
    app.kubernetes.io/instance: "nodemeta"
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodemeta
  labels:
    app.kubernetes.io/name: nodemeta
    app.kubernetes.io/instance: "nodemeta"
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodemeta}
subjects:
  - {kind: ServiceAccount, name: nodemeta, namespace: "kube-system"}
---
# A Node's Events live in the default namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodemeta-events
  namespace: default
  labels:
    app.kubernetes.io/name: nodemeta
    app.kubernetes.io/instance: "nodemeta"
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodemeta-events
  namespace: default
  labels:
    app.kubernetes.io/name: nodemeta
    app.kubernetes.io/instance: "nodemeta"
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodemeta-events}
subjects:
  - {kind: ServiceAccount, name: nodemeta, namespace: "kube-system"}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nodemeta
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: nodemeta
    app.kubernetes.io/instance: "nodemeta"
    app.kubernetes.io/version: "0.3.0"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nodemeta
      app.kubernetes.io/instance: "nodemeta"
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nodemeta
        app.kubernetes.io/instance: "nodemeta"
        app.kubernetes.io/version: "0.3.0"
    spec:
      serviceAccountName: nodemeta
      # It must work before the CNI and cluster DNS do, and see the host's interfaces.
      hostNetwork: true
      dnsPolicy: Default
      enableServiceLinks: false
      priorityClassName: "system-node-critical"
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      securityContext:
        seLinuxOptions:
          type: spc_t
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: nodemeta
          image: "nodemeta:0.3.0"
          imagePullPolicy: IfNotPresent
          # `kubectl logs` cannot work before the Node has an address, but `kubectl describe pod` can.
          terminationMessagePolicy: FallbackToLogsOnError
          args:
            - run
            - --root=/host
            - --sync-node
            - "--listen=127.0.0.1:19743"
          env:
            - name: NODEMETA_NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          ports:
            - {name: metrics, containerPort: 19743}
          livenessProbe:
            httpGet: {host: "127.0.0.1", port: metrics, path: /healthz}
            periodSeconds: 30
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {host: "127.0.0.1", port: metrics, path: /readyz}
            periodSeconds: 30
            timeoutSeconds: 5
          resources:
            limits:
              memory: 64Mi
            requests:
              cpu: 5m
              memory: 16Mi
          securityContext:
            # Only root may read DMI's product_uuid.
            runAsUser: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: output, mountPath: /host/run/nodemeta}
            - {name: state, mountPath: /host/var/lib/nodemeta}
            - {name: host-0, mountPath: "/host/sys", readOnly: true}
            - {name: host-1, mountPath: "/host/run/cloud-init", readOnly: true}
            - {name: host-2, mountPath: "/host/run/systemd/netif", readOnly: true}
            - {name: host-3, mountPath: "/host/run/NetworkManager", readOnly: true}
            - {name: host-4, mountPath: "/host/var/lib/NetworkManager", readOnly: true}
            - {name: host-5, mountPath: "/host/var/lib/dhclient", readOnly: true}
            - {name: host-6, mountPath: "/host/var/lib/dhcp", readOnly: true}
            - {name: host-7, mountPath: "/host/var/lib/dhcpcd", readOnly: true}
            - {name: host-8, mountPath: "/host/etc/proxmox", readOnly: true}
            - {name: host-9, mountPath: "/host/etc/qingcloud", readOnly: true}
      volumes:
        # Shared with nodemeta.service, so that the lock lets only one of the two write.
        - name: output
          hostPath: {path: /run/nodemeta, type: DirectoryOrCreate}
        - name: state
          hostPath: {path: /var/lib/nodemeta, type: DirectoryOrCreate}
        - name: host-0
          hostPath: {path: "/sys"}
        - name: host-1
          hostPath: {path: "/run/cloud-init"}
        - name: host-2
          hostPath: {path: "/run/systemd/netif"}
        - name: host-3
          hostPath: {path: "/run/NetworkManager"}
        - name: host-4
          hostPath: {path: "/var/lib/NetworkManager"}
        - name: host-5
          hostPath: {path: "/var/lib/dhclient"}
        - name: host-6
          hostPath: {path: "/var/lib/dhcp"}
        - name: host-7
          hostPath: {path: "/var/lib/dhcpcd"}
        - name: host-8
          hostPath: {path: "/etc/proxmox"}
        - name: host-9
          hostPath: {path: "/etc/qingcloud"}
---
# RBAC cannot say "its own Node". The node's name in a pod's token can.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodemeta-own-node
  labels:
    app.kubernetes.io/name: nodemeta
    app.kubernetes.io/instance: "nodemeta"
    app.kubernetes.io/version: "0.3.0"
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
      expression: request.userInfo.username == 'system:serviceaccount:kube-system:nodemeta'
  variables:
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: oldLabels
      expression: oldObject.metadata.?labels.orValue({})
    - name: changedLabels
      expression: >-
        variables.labels.filter(key, variables.labels[?key] != variables.oldLabels[?key]) +
        variables.oldLabels.filter(key, !(key in variables.labels))
    - name: taints
      expression: object.?spec.?taints.orValue([])
    - name: oldTaints
      expression: oldObject.?spec.?taints.orValue([])
  validations:
    - expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [request.name]
      message: nodemeta may change only the Node that its Pod runs on
      reason: Forbidden
    # Whoever holds the node can read the pod's token. It must not lift NodeRestriction's limits.
    - expression: >-
        variables.changedLabels.all(key,
          !key.matches('(^|[.])(kubernetes|k8s)[.]io/') ||
          key.matches('(^|[.])(node|kubelet)[.]kubernetes[.]io/') ||
          key.matches('^(topology|failure-domain[.]beta)[.]kubernetes[.]io/(zone|region)$') ||
          key.matches('^kubernetes[.]io/(hostname|os|arch)$') ||
          key.matches('^beta[.]kubernetes[.]io/(instance-type|os|arch)$'))
      message: nodemeta may change only the labels that a kubelet may
      reason: Forbidden
    - expression: >-
        variables.taints == variables.oldTaints ||
        variables.taints == variables.oldTaints.filter(taint,
          taint.key != 'node.cloudprovider.kubernetes.io/uninitialized')
      message: nodemeta may remove the uninitialized taint, and change no other
      reason: Forbidden
    - expression: object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
      message: nodemeta may not change a Node's owners
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodemeta-own-node
  labels:
    app.kubernetes.io/name: nodemeta
    app.kubernetes.io/instance: "nodemeta"
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: nodemeta-own-node
  validationActions: [Deny]
