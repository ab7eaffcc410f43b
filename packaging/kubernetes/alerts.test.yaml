# Each alert waits, then fires for the first series alone.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="kube-system/nodemeta",instance="a"}', values: 0x90}
      - {series: 'up{job="kube-system/nodemeta",instance="b"}', values: 1x90}
      - {series: 'up{job="other",instance="a"}', values: 0x90}
    alert_rule_test:
      - {eval_time: 4m, alertname: NodemetaDown, exp_alerts: []}
      - eval_time: 70m
        alertname: NodemetaDown
        exp_alerts:
          - exp_labels: {severity: warning, job: kube-system/nodemeta, instance: a}
            exp_annotations: {summary: "Prometheus cannot reach nodemeta. Check its log and its listen address."}
  - interval: 1m
    input_series:
      - {series: 'nodemeta_live_answer_age_seconds{instance="a"}', values: 3600+60x90}
      - {series: 'nodemeta_live_answer_age_seconds{instance="b"}', values: 300x90}
    alert_rule_test:
      - {eval_time: 4m, alertname: NodemetaAgentAnswersAreOld, exp_alerts: []}
      - eval_time: 70m
        alertname: NodemetaAgentAnswersAreOld
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "The cloud has not answered the agent for an hour. Run nodemeta doctor on the node."}
  # Here the only replica leads, and then is gone.
  - interval: 1m
    input_series:
      - {series: 'nodemeta_controller_leader{job="a",instance="1"}', values: 1x10 stale}
    alert_rule_test:
      - {eval_time: 14m, alertname: NodemetaControllerHasNoLeader, exp_alerts: []}
      - eval_time: 70m
        alertname: NodemetaControllerHasNoLeader
        exp_alerts:
          - exp_labels: {severity: critical, job: a}
            exp_annotations: {summary: "No replica holds the Lease, so joining Nodes stay tainted."}
  - interval: 1m
    input_series:
      - {series: 'nodemeta_ready{instance="a"}', values: 0x90}
      - {series: 'nodemeta_ready{instance="b"}', values: 1x90}
    alert_rule_test:
      - {eval_time: 4m, alertname: NodemetaAgentNotReady, exp_alerts: []}
      - eval_time: 70m
        alertname: NodemetaAgentNotReady
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "The agent cannot do its work. Its /readyz says why."}
  - interval: 1m
    input_series:
      - {series: 'nodemeta_node_open_differences{instance="a"}', values: 1x90}
      - {series: 'nodemeta_node_open_differences{instance="b"}', values: 0x90}
    alert_rule_test:
      - {eval_time: 4m, alertname: NodemetaNodeDiffers, exp_alerts: []}
      - eval_time: 70m
        alertname: NodemetaNodeDiffers
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "The Node differs from the cloud, and the agent leaves it so. See its NodeDiffers Events."}
  - interval: 1m
    input_series:
      - {series: 'nodemeta_controller_leader{job="a",instance="1"}', values: 0x90}
      - {series: 'nodemeta_controller_leader{job="b",instance="1"}', values: 0x90}
      - {series: 'nodemeta_controller_leader{job="b",instance="2"}', values: 1x90}
    alert_rule_test:
      - {eval_time: 4m, alertname: NodemetaControllerHasNoLeader, exp_alerts: []}
      - eval_time: 70m
        alertname: NodemetaControllerHasNoLeader
        exp_alerts:
          - exp_labels: {severity: critical, job: a}
            exp_annotations: {summary: "No replica holds the Lease, so joining Nodes stay tainted."}
  - interval: 1m
    input_series:
      - {series: 'nodemeta_controller_ready{instance="a"}', values: 0x90}
      - {series: 'nodemeta_controller_ready{instance="b"}', values: 1x90}
    alert_rule_test:
      - {eval_time: 4m, alertname: NodemetaControllerNotReady, exp_alerts: []}
      - eval_time: 70m
        alertname: NodemetaControllerNotReady
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "The controller cannot reach the cloud or the cluster. Its /readyz says why."}
  - interval: 1m
    input_series:
      - {series: 'nodemeta_controller_writes_total{result="error"}', values: 0+1x90}
      - {series: 'nodemeta_controller_writes_total{result="conflict"}', values: 0+1x90}
    alert_rule_test:
      - {eval_time: 4m, alertname: NodemetaWritesFail, exp_alerts: []}
      - eval_time: 70m
        alertname: NodemetaWritesFail
        exp_alerts:
          - exp_labels: {severity: warning, result: error}
            exp_annotations: {summary: "The API server refuses the controller's writes. Check its RBAC."}
  - interval: 1m
    input_series:
      - {series: 'nodemeta_controller_findings{kind="uninitialized"}', values: 1x90}
      - {series: 'nodemeta_controller_findings{kind="label-differs"}', values: 1x90}
    alert_rule_test:
      - {eval_time: 4m, alertname: NodemetaNodesUninitialized, exp_alerts: []}
      - eval_time: 70m
        alertname: NodemetaNodesUninitialized
        exp_alerts:
          - exp_labels: {severity: critical, kind: uninitialized}
            exp_annotations: {summary: "Nodes still have the uninitialized taint. Run nodemeta audit."}
  - interval: 1m
    input_series:
      - {series: 'nodemeta_controller_findings{kind="label-differs"}', values: 1x90}
      - {series: 'nodemeta_controller_findings{kind="instance-stopped"}', values: 1x90}
      - {series: 'nodemeta_controller_findings{kind="kubelet-silent"}', values: 1x90}
      - {series: 'nodemeta_controller_findings{kind="instance-other"}', values: 1x90}
      - {series: 'nodemeta_controller_findings{kind="instance-contradicted"}', values: 1x90}
      - {series: 'nodemeta_controller_findings{kind="stale-taint"}', values: 1x90}
      - {series: 'nodemeta_controller_findings{kind="control-plane-on-one-host"}', values: 1x90}
      - {series: 'nodemeta_controller_findings{kind="storage-zone-differs"}', values: 1x90}
      - {series: 'nodemeta_controller_findings{kind="serving-cert-refused"}', values: 1x90}
    alert_rule_test:
      - {eval_time: 4m, alertname: NodemetaNodesDiffer, exp_alerts: []}
      - eval_time: 70m
        alertname: NodemetaNodesDiffer
        exp_alerts:
          - exp_labels: {severity: warning, kind: label-differs}
            exp_annotations: {summary: "Nodes differ from the cloud. Run nodemeta audit."}
  - interval: 1m
    input_series:
      - {series: 'nodemeta_controller_withheld{reason="too-many"}', values: 3x90}
      - {series: 'nodemeta_controller_withheld{reason="no-proof"}', values: 1x90}
    alert_rule_test:
      - {eval_time: 4m, alertname: NodemetaManyInstancesUnseen, exp_alerts: []}
      - eval_time: 70m
        alertname: NodemetaManyInstancesUnseen
        exp_alerts:
          - exp_labels: {severity: critical, reason: too-many}
            exp_annotations: {summary: "Instances are missing without proof, so deletions have stopped. Check the credentials."}
  - interval: 1m
    input_series:
      - {series: 'nodemeta_controller_withheld{reason="no-proof"}', values: 1x90}
      - {series: 'nodemeta_controller_withheld{reason="paused"}', values: 1x90}
    alert_rule_test:
      - {eval_time: 4m, alertname: NodemetaActionWithheld, exp_alerts: []}
      - eval_time: 70m
        alertname: NodemetaActionWithheld
        exp_alerts:
          - exp_labels: {severity: warning, reason: no-proof}
            exp_annotations: {summary: "A Node that is not Ready needs a person's decision. See its ActionWithheld Events."}
  - interval: 1m
    input_series:
      - {series: 'nodemeta_controller_findings{job="a",kind="kubelet-silent"}', values: 1x90}
      - {series: 'nodemeta_controller_findings{job="b",kind="kubelet-silent"}', values: 0x90}
      - {series: 'nodemeta_controller_findings{job="b",kind="label-differs"}', values: 1x90}
    alert_rule_test:
      - {eval_time: 4m, alertname: NodemetaKubeletSilent, exp_alerts: []}
      - eval_time: 70m
        alertname: NodemetaKubeletSilent
        exp_alerts:
          - exp_labels: {severity: warning, job: a, kind: kubelet-silent}
            exp_annotations: {summary: "A kubelet is silent, though the cloud says that its VM runs. Check the VM and its hypervisor. nodemeta audit names the Node."}
  - interval: 1m
    input_series:
      - {series: 'nodemeta_controller_findings{job="a",kind="instance-other"}', values: 1x90}
      - {series: 'nodemeta_controller_findings{job="b",kind="instance-other"}', values: 0x90}
      - {series: 'nodemeta_controller_findings{job="b",kind="label-differs"}', values: 1x90}
    alert_rule_test:
      - {eval_time: 4m, alertname: NodemetaInstanceNotRunning, exp_alerts: []}
      - eval_time: 70m
        alertname: NodemetaInstanceNotRunning
        exp_alerts:
          - exp_labels: {severity: warning, job: a, kind: instance-other}
            exp_annotations: {summary: "A Node is not Ready, and its VM is neither running nor stopped. nodemeta audit gives the cloud's status and the remedy."}
  - interval: 1m
    input_series:
      - {series: 'nodemeta_controller_findings{job="a",kind="instance-contradicted"}', values: 1x90}
      - {series: 'nodemeta_controller_findings{job="b",kind="instance-contradicted"}', values: 0x90}
      - {series: 'nodemeta_controller_findings{job="b",kind="label-differs"}', values: 1x90}
    alert_rule_test:
      - {eval_time: 4m, alertname: NodemetaInstanceContradicted, exp_alerts: []}
      - eval_time: 70m
        alertname: NodemetaInstanceContradicted
        exp_alerts:
          - exp_labels: {severity: warning, job: a, kind: instance-contradicted}
            exp_annotations: {summary: "A kubelet reports, though the cloud says that its VM is off or gone. Check the Node's provider ID. nodemeta audit names the Node."}
  - interval: 1m
    input_series:
      - {series: 'nodemeta_controller_findings{job="a",kind="stale-taint"}', values: 1x90}
      - {series: 'nodemeta_controller_findings{job="b",kind="stale-taint"}', values: 0x90}
      - {series: 'nodemeta_controller_findings{job="b",kind="label-differs"}', values: 1x90}
    alert_rule_test:
      - {eval_time: 4m, alertname: NodemetaStaleTaint, exp_alerts: []}
      - eval_time: 70m
        alertname: NodemetaStaleTaint
        exp_alerts:
          - exp_labels: {severity: warning, job: a, kind: stale-taint}
            exp_annotations: {summary: "A Ready Node still has a shutdown or out-of-service taint, which keeps Pods away. nodemeta audit gives the remedy."}
  - interval: 1m
    input_series:
      - {series: 'nodemeta_controller_findings{job="a",kind="control-plane-on-one-host"}', values: 1x90}
      - {series: 'nodemeta_controller_findings{job="b",kind="control-plane-on-one-host"}', values: 0x90}
      - {series: 'nodemeta_controller_findings{job="b",kind="label-differs"}', values: 1x90}
    alert_rule_test:
      - {eval_time: 4m, alertname: NodemetaControlPlaneOnOneHost, exp_alerts: []}
      - eval_time: 70m
        alertname: NodemetaControlPlaneOnOneHost
        exp_alerts:
          - exp_labels: {severity: warning, job: a, kind: control-plane-on-one-host}
            exp_annotations: {summary: "The loss of one host would end the control plane's quorum. Migrate a VM, and add an anti-affinity rule. nodemeta audit names them."}
  - interval: 1m
    input_series:
      - {series: 'nodemeta_controller_findings{job="a",kind="storage-zone-differs"}', values: 1x90}
      - {series: 'nodemeta_controller_findings{job="b",kind="storage-zone-differs"}', values: 0x90}
      - {series: 'nodemeta_controller_findings{job="b",kind="label-differs"}', values: 1x90}
    alert_rule_test:
      - {eval_time: 4m, alertname: NodemetaStorageZoneDiffers, exp_alerts: []}
      - eval_time: 70m
        alertname: NodemetaStorageZoneDiffers
        exp_alerts:
          - exp_labels: {severity: warning, job: a, kind: storage-zone-differs}
            exp_annotations: {summary: "A CSI driver's label names another zone than the cloud, so the driver will fail when it next starts. nodemeta audit gives the remedy."}
  - interval: 1m
    input_series:
      - {series: 'nodemeta_controller_findings{job="a",kind="serving-cert-refused"}', values: 1x90}
      - {series: 'nodemeta_controller_findings{job="b",kind="serving-cert-refused"}', values: 0x90}
      - {series: 'nodemeta_controller_findings{job="b",kind="label-differs"}', values: 1x90}
    alert_rule_test:
      - {eval_time: 4m, alertname: NodemetaServingCertRefused, exp_alerts: []}
      - eval_time: 70m
        alertname: NodemetaServingCertRefused
        exp_alerts:
          - exp_labels: {severity: warning, job: a, kind: serving-cert-refused}
            exp_annotations: {summary: "A kubelet's serving certificate cannot be approved, so kubectl logs fails there, now or at its renewal. nodemeta audit says why."}
  - interval: 1m
    input_series:
      - {series: 'nodemeta_controller_events_dropped_total{job="a"}', values: 0+1x90}
      - {series: 'nodemeta_controller_events_dropped_total{job="b"}', values: 0x5 7x85}
    alert_rule_test:
      - {eval_time: 4m, alertname: NodemetaEventsDropped, exp_alerts: []}
      - eval_time: 70m
        alertname: NodemetaEventsDropped
        exp_alerts:
          - exp_labels: {severity: warning, job: a}
            exp_annotations: {summary: "The controller keeps losing Events. Read its log instead, and check that it may create Events in the namespace default."}
  - interval: 1m
    input_series:
      - {series: 'nodemeta_controller_serving_certs_pending{job="a"}', values: 1x90}
      # A request that the kubelet has given up counts for 20 minutes.
      - {series: 'nodemeta_controller_serving_certs_pending{job="b"}', values: 0x19 1x20 0x50}
    alert_rule_test:
      - {eval_time: 25m, alertname: NodemetaServingCertPending, exp_alerts: []}
      - eval_time: 40m
        alertname: NodemetaServingCertPending
        exp_alerts:
          - exp_labels: {severity: warning, job: a}
            exp_annotations: {summary: "A kubelet waits for its serving certificate, so kubectl logs may fail there. A ServingCertRefused Event or the controller's log says why."}
