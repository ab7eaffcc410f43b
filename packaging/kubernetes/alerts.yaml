# Prometheus alert rules for the agent and the controller. Test them with: promtool test rules alerts.test.yaml
groups:
  - name: nodemeta
    rules:
      # The other rules fall silent when a pod does. The chart's PodMonitors give jobs such a name.
      - alert: NodemetaDown
        expr: up{job=~".*nodemeta.*"} == 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Prometheus cannot reach nodemeta. Check its log and its listen address."}
  - name: nodemeta-agent
    rules:
      - alert: NodemetaAgentNotReady
        expr: nodemeta_ready == 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The agent cannot do its work. Its /readyz says why."}
      # Keep the limit at a few times `refresh`, or more.
      - alert: NodemetaAgentAnswersAreOld
        expr: nodemeta_live_answer_age_seconds > 3600
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The cloud has not answered the agent for an hour. Run nodemeta doctor on the node."}
      - alert: NodemetaNodeDiffers
        expr: nodemeta_node_open_differences > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "The Node differs from the cloud, and the agent leaves it so. See its NodeDiffers Events."}
  - name: nodemeta-controller
    rules:
      - alert: NodemetaControllerHasNoLeader
        # A job whose replicas have all gone has no series, so look back for it.
        expr: group by (job) (last_over_time(nodemeta_controller_leader[6h])) unless on (job) nodemeta_controller_leader == 1
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "No replica holds the Lease, so joining Nodes stay tainted."}
      - alert: NodemetaControllerNotReady
        expr: nodemeta_controller_ready == 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The controller cannot reach the cloud or the cluster. Its /readyz says why."}
      - alert: NodemetaWritesFail
        expr: increase(nodemeta_controller_writes_total{result="error"}[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The API server refuses the controller's writes. Check its RBAC."}
      - alert: NodemetaNodesUninitialized
        expr: nodemeta_controller_findings{kind="uninitialized"} > 0
        for: 10m
        labels: {severity: critical}
        annotations: {summary: "Nodes still have the uninitialized taint. Run nodemeta audit."}
      # Every kind that has no alert of its own, but for a stopped VM, which is often meant.
      - alert: NodemetaNodesDiffer
        expr: nodemeta_controller_findings{kind!~"uninitialized|instance-stopped|kubelet-silent|instance-other|instance-contradicted|stale-taint|control-plane-on-one-host|storage-zone-differs|serving-cert-refused"} > 0
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "Nodes differ from the cloud. Run nodemeta audit."}
      - alert: NodemetaManyInstancesUnseen
        expr: nodemeta_controller_withheld{reason=~"too-many|blind-credentials"} > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Instances are missing without proof, so deletions have stopped. Check the credentials."}
      - alert: NodemetaActionWithheld
        expr: nodemeta_controller_withheld{reason!~"too-many|blind-credentials|paused"} > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "A Node that is not Ready needs a person's decision. See its ActionWithheld Events."}
      - alert: NodemetaKubeletSilent
        expr: nodemeta_controller_findings{kind="kubelet-silent"} > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "A kubelet is silent, though the cloud says that its VM runs. Check the VM and its hypervisor. nodemeta audit names the Node."}
      - alert: NodemetaInstanceNotRunning
        expr: nodemeta_controller_findings{kind="instance-other"} > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "A Node is not Ready, and its VM is neither running nor stopped. nodemeta audit gives the cloud's status and the remedy."}
      - alert: NodemetaInstanceContradicted
        expr: nodemeta_controller_findings{kind="instance-contradicted"} > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "A kubelet reports, though the cloud says that its VM is off or gone. Check the Node's provider ID. nodemeta audit names the Node."}
      - alert: NodemetaStaleTaint
        expr: nodemeta_controller_findings{kind="stale-taint"} > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "A Ready Node still has a shutdown or out-of-service taint, which keeps Pods away. nodemeta audit gives the remedy."}
      # It waits, since VMs may share a host while another is under maintenance.
      - alert: NodemetaControlPlaneOnOneHost
        expr: nodemeta_controller_findings{kind="control-plane-on-one-host"} > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "The loss of one host would end the control plane's quorum. Migrate a VM, and add an anti-affinity rule. nodemeta audit names them."}
      - alert: NodemetaStorageZoneDiffers
        expr: nodemeta_controller_findings{kind="storage-zone-differs"} > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "A CSI driver's label names another zone than the cloud, so the driver will fail when it next starts. nodemeta audit gives the remedy."}
      - alert: NodemetaServingCertPending
        expr: nodemeta_controller_serving_certs_pending > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "A kubelet waits for its serving certificate, so kubectl logs may fail there. A ServingCertRefused Event or the controller's log says why."}
      - alert: NodemetaServingCertRefused
        expr: nodemeta_controller_findings{kind="serving-cert-refused"} > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "A kubelet's serving certificate cannot be approved, so kubectl logs fails there, now or at its renewal. nodemeta audit says why."}
      - alert: NodemetaEventsDropped
        expr: increase(nodemeta_controller_events_dropped_total[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The controller keeps losing Events. Read its log instead, and check that it may create Events in the namespace default."}
