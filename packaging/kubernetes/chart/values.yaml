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

# nodemeta's settings, by name, for the agent and the controller. A list repeats the flag.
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
# cloud.conf, cloud-config, cloud.config, cloud_config, qingcloud.yaml or vsphere.conf. Its files
# appear as /etc/kubernetes/KEY, so it can also hold a CA file, or vSphere's SERVER.username and
# SERVER.password. They follow a change to the Secret.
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
  # Each needs a node of its own.
  replicas: 2
  # How many replicas an update may stop at once. With less than all, an update never ends while
  # some have no node, as on a cluster of one.
  maxUnavailable: 100%
  # Required. A Secret in this namespace, as for credentialsSecret above.
  credentialsSecret: ""
  # Write labels and an empty provider ID.
  syncNode: false
  # Also write addresses and remove the uninitialized taint.
  initializeNode: false
  # report, taint, evict or delete.
  lifecycle: report
  # Approve a kubelet's serving certificate when the cloud confirms all that it names.
  # The account gets only the rights that these four values need.
  approveServingCerts: false
  # Further settings, which win over those above.
  #   settings:
  #     node-selector: nodemeta/cloud=openstack
  #     skip-finding: [storage-zone-differs]
  #     serving-cert-domain: [nodes.example.org]
  #     serving-cert-subnet: [10.20.0.0/16]
  #     serving-cert-any-name: true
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
  # Keys of further taints to tolerate: those that other software gives a new Node, and may not remove
  # until it is initialised. To tolerate every taint would let a replica be scheduled on a dead node.
  startupTaints:
    - node.cilium.io/agent-not-ready
    - cni.istio.io/not-ready
    - node.cluster.x-k8s.io/uninitialized
    - karpenter.sh/unregistered
    - node.gardener.cloud/critical-components-not-ready
    - node-role.kubernetes.io/controlplane
  extraVolumes: []
  extraVolumeMounts: []
