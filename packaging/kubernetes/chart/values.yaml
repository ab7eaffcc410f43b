image:
  # Where you pushed the image.
  repository: nodemeta
  # Defaults to the chart's appVersion.
  tag: ""
  # Such as sha256:…. It wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The DaemonSet.
agent:
  enabled: true

# Any of nodemeta's settings, by name, for the agent and the controller. A list repeats the flag.
#   settings:
#     provider: openstack
#     region: RegionOne
#     label: [example.org/pool=blue]
settings: {}

# Also write addresses and remove the uninitialized taint, for kubelets that run with
# --cloud-provider=external. Leave it off beside a cloud controller.
initializeNode: false

# The API server's own URL. Needed wherever the Service IP does not work before the Node is
# initialised: no kube-proxy, or a CNI that replaces it.
kubeApiServer: ""

# A Secret in this namespace with the cloud config under one of its usual names, such as
# cloud.conf, cloud-config, cloud.config, cloud_config or qingcloud.yaml. Its files appear
# as /etc/kubernetes/KEY, so the configuration can name a CA file there too.
credentialsSecret: ""

configDrive:
  # A folder on the host where the drive is already mounted. Needs no privilege.
  hostPath: ""
  # Find and read the drive's device. Only a privileged container may open one.
  readDevice: false

# Mounted read-only. With settings.provider, only `all` and that cloud's paths are mounted.
# The container runtime creates those that a host lacks.
hostPaths:
  all: [/sys, /run/cloud-init]
  cloudstack:
    - /run/systemd/netif
    - /run/NetworkManager
    - /var/lib/NetworkManager
    - /var/lib/dhclient
    - /var/lib/dhcp
    - /var/lib/dhcpcd
  proxmox: [/etc/proxmox]
  qingcloud: [/etc/qingcloud]

# For /healthz, /readyz and /metrics, on the host's network. 0.0.0.0 lets Prometheus in.
listen:
  address: 127.0.0.1
  port: 19743

# Confines each pod to its own Node. Needs Kubernetes 1.30; without it, any pod's token can
# change every Node.
admissionPolicy: true

resources:
  requests: {cpu: 5m, memory: 16Mi}
  limits: {memory: 64Mi}
priorityClassName: system-node-critical
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
tolerations:
  - operator: Exists
# The DaemonSet's. Defaults to a rolling update of a tenth of the nodes at a time.
updateStrategy: {}
podLabels: {}
podAnnotations: {}
podSecurityContext:
  seccompProfile: {type: RuntimeDefault}
  # Under SELinux, an ordinary container may not use host paths.
  seLinuxOptions: {type: spc_t}
# More variables, such as HTTPS_PROXY.
env: []
# The agent's default paths lie under /host, so mount there what it should find by itself.
extraVolumes: []
extraVolumeMounts: []

# For the Prometheus Operator, one each for the agent and the controller. Their listen addresses
# must be other than loopback.
podMonitor:
  enabled: false
  # Those that your Prometheus selects by.
  labels: {}
  # Defaults to your Prometheus's.
  interval: ""

# dashboard.json in a ConfigMap, for Grafana's sidecar.
grafanaDashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# A Deployment that compares every Node with the cloud. Of the values above, it shares image,
# imagePullSecrets, settings, kubeApiServer, podLabels, podAnnotations and env.
controller:
  enabled: false
  replicas: 2
  # Required. A Secret in this namespace, as for credentialsSecret above.
  credentialsSecret: ""
  # Write labels and an empty provider ID.
  syncNode: false
  # Also write addresses and remove the uninitialized taint.
  initializeNode: false
  # report, taint, evict or delete. Its account gets only the rights that these three values need.
  lifecycle: report
  # Further settings, which win over those above.
  settings: {}
  listen:
    address: 127.0.0.1
    port: 19744
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 256Mi}
  priorityClassName: system-cluster-critical
  # It holds the cloud's credentials, so prefer the control plane. To insist, add that label here.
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
  extraVolumes: []
  extraVolumeMounts: []
