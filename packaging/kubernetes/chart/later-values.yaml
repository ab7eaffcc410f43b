# `helm upgrade --reuse-values` puts the older chart's values in place of values.yaml, and a template
# cannot read that file. So each default that came after 0.1.0 is repeated here; see nodemeta.defaults.

# For any release that lacks them.
always:
  settings: {}
  agent:
    enabled: true
  controller:
    enabled: false
    replicas: 2
    maxUnavailable: 100%
    lifecycle: report
    listen:
      address: 127.0.0.1
      port: 19744
    startupTaints:
      - node.cilium.io/agent-not-ready
      - cni.istio.io/not-ready
      - node.cluster.x-k8s.io/uninitialized
      - karpenter.sh/unregistered
      - node.gardener.cloud/critical-components-not-ready
      - node-role.kubernetes.io/controlplane

# Only for the values of 0.1.0. Later values lack one of these because the user has set it to null.
removable:
  hostPaths:
    proxmox: [/etc/proxmox]
  grafanaDashboard:
    labels:
      grafana_dashboard: "1"
  controller:
    resources:
      requests: {cpu: 10m, memory: 64Mi}
      limits: {memory: 256Mi}
    priorityClassName: system-cluster-critical
    nodeSelector:
      kubernetes.io/os: linux
    affinity:
      nodeAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            preference:
              matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
    tolerations:
      - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
      - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}
      - {key: node.kubernetes.io/network-unavailable, operator: Exists}
      - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      - {key: node-role.kubernetes.io/master, operator: Exists}
      - {key: node-role.kubernetes.io/etcd, operator: Exists}
      - {key: CriticalAddonsOnly, operator: Exists}
