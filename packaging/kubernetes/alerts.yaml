# Prometheus alert rules for the agent and the controller. Test them with: promtool test rules alerts.test.yaml
groups:
  - name: nodemeta-agent
    rules:
      - alert: NodemetaAgentNotReady
        expr: nodemeta_ready == 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The agent cannot do its work. Its /readyz says why."}
      - alert: NodemetaNodeDiffers
        expr: nodemeta_node_open_differences > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "The Node differs from the cloud, and the agent leaves it so. See its NodeDiffers Events."}
  - name: nodemeta-controller
    rules:
      - alert: NodemetaControllerHasNoLeader
        expr: sum by (job) (nodemeta_controller_leader) == 0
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
      - alert: NodemetaNodesDiffer
        expr: nodemeta_controller_findings{kind!~"uninitialized|instance-stopped"} > 0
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
