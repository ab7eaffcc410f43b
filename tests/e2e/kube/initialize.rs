//! `--initialize-node`, run as the chart's pod runs it: its arguments, its service account under
//! its RBAC and policy, only its host paths, and no capabilities.

use std::sync::OnceLock;

use serde_json::{Value, json};
use testkit::{Nodemeta, Reply, Root, Running, nova_metadata, wait_until};

use super::chart::{host_paths, pod_of, render};
use super::cluster::{Node, cluster};
use super::credentials::credential_in_use;
use super::machine::{INSTANCE, LISTEN, Machine, PROVIDER_ID};
use super::{NOT_READY, UNINITIALIZED, ZONE};

/// Installs the chart once, and gives its pod's spec when the policy is in force.
fn installed() -> &'static Value {
    static POD: OnceLock<Value> = OnceLock::new();
    POD.get_or_init(|| {
        let manifest = render(&["--set", "initializeNode=true,settings.ip-family=ipv4\\,ipv6"]);
        cluster().sh(r#"kubectl apply -f - <<<"$1""#, &[&manifest]);
        let (token, other) = (token(Node("probe")), Node("probed").create(json!({})));
        wait_until("the policy", || {
            let answer = cluster().request(Some(&token), "PATCH", &other.path(), &json!({}));
            answer["message"].as_str().is_some_and(|m| m.contains("only the Node"))
        });
        pod_of(&manifest)
    })
}

fn token(node: Node) -> String {
    let token = cluster().sh(r#"pod_token kube-system nodemeta "$1""#, &[node.0]);
    token.trim().to_owned()
}

/// Mounts the service account where a pod has it, in a mount namespace of the agent's own.
const ENTER_POD: &str = r#"at=/run/secrets/kubernetes.io/serviceaccount
mount -t tmpfs tmpfs /run && mkdir -p $at && mount --bind "$0" $at &&
exec setpriv --bounding-set=-all --inh-caps=-all --no-new-privs "$@""#;

struct Pod {
    nodemeta: Nodemeta,
    account: Root,
    _host: Root,
}

impl Pod {
    /// A pod on `node` that is told to sync `target`.
    fn new(machine: &Machine, node: Node, target: Node) -> Self {
        let spec = installed();
        let host = Root::empty();
        for path in host_paths(spec).iter().map(|path| &path[1..]) {
            std::fs::create_dir_all(host.join(path).parent().unwrap()).unwrap();
            if machine.root.join(path).exists() {
                let (from, to) = (machine.root.join(path), host.join(path));
                testkit::run_tool(std::process::Command::new("cp").arg("-a").args([from, to]));
            }
        }
        let account = Root::empty().file("token", token(node));
        account.write("ca.crt", cluster().read("ca.crt"));
        let container = &spec["containers"][0];
        assert_eq!(container["env"][0]["valueFrom"]["fieldRef"]["fieldPath"], "spec.nodeName");
        let args = container["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap());
        let args: Vec<_> = args.filter(|arg| *arg != "--root=/host").collect();
        let nodemeta = Nodemeta::inside(&host, &machine.vm.guest)
            .with(&args)
            .env(container["env"][0]["name"].as_str().unwrap(), target.0)
            .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
            .env("KUBERNETES_SERVICE_PORT", "16443")
            .under(&["unshare", "--mount", "sh", "-c", ENTER_POD, &account.arg("")]);
        Self { nodemeta, account, _host: host }
    }
}

/// As a kubelet with `--cloud-provider=external` registers it.
fn uninitialized(name: &'static str) -> Node {
    let taint = |key| json!({"key": key, "value": "true", "effect": "NoSchedule"});
    Node(name).create(json!({
        "spec": {"taints": [taint("dedicated"), taint(UNINITIALIZED)]},
        "status": {
            "nodeInfo": {"systemUUID": INSTANCE},
            "addresses": [
                {"type": "InternalIP", "address": "192.0.2.20"},
                {"type": "Hostname", "address": name},
            ],
        },
    }))
}

#[track_caller]
fn wait_until_initialized(node: Node, agent: &Running) {
    node.wait(agent, "the taint to go", |node| node.taints() == ["dedicated", NOT_READY]);
}

#[test]
fn the_taint_goes_last_and_then_nothing_is_written() {
    let node = uninitialized("external");
    let machine = Machine::bare();
    let pod = Pod::new(&machine, node, node);
    let agent = pod.nodemeta.spawn(&["--refresh", "1s"]);
    wait_until_initialized(node, &agent);
    let object = node.get();
    assert_eq!(object["spec"]["providerID"], PROVIDER_ID);
    assert_eq!(object["metadata"]["labels"][ZONE], "zone-b");
    let addresses = json!([
        {"type": "InternalIP", "address": "192.0.2.20"},
        {"type": "InternalIP", "address": "2001:db8:1::20"},
        {"type": "InternalIP", "address": "198.51.100.20"},
        {"type": "ExternalIP", "address": "203.0.113.20"},
        {"type": "Hostname", "address": "external"},
    ]);
    assert_eq!(object["status"]["addresses"], addresses);

    machine.refreshes(&agent, 3);
    let writes = node.writes();
    let order = [&["/status/addresses"][..], &["/spec/providerID", "/metadata/labels", "/spec/taints"]];
    assert_eq!(writes.len(), order.len());
    for (write, fields) in writes.iter().zip(order) {
        assert!(fields.iter().all(|field| write["requestObject"].pointer(field).is_some()), "{fields:?}: {write}");
    }
    node.wait(&agent, "the Event", |node| node.events("NodeUpdated").iter().any(|e| e.contains("remove taint")));
    for probe in ["livenessProbe", "readinessProbe"] {
        let get = &installed()["containers"][0][probe]["httpGet"];
        assert!(LISTEN.starts_with(get["host"].as_str().unwrap()));
        assert_eq!(machine.page(get["path"].as_str().unwrap()).0, 200);
    }

    // An outage keeps the floating address. Releasing it does not.
    machine.metadata.set_handler(|_| Reply::status(503));
    machine.refreshes(&agent, 2);
    assert_eq!(node.writes().len(), order.len());
    let recorded = nova_metadata("server2");
    machine.metadata.set_handler(move |request| match request.path.ends_with("public-ipv4") {
        true => Reply::ok(""),
        false => recorded(request),
    });
    node.wait(&agent, "the release", |node| !node.get()["status"]["addresses"].to_string().contains("ExternalIP"));
}

#[test]
fn the_taint_stays_while_a_failing_source_could_give_the_zone() {
    let node = uninitialized("no-zone");
    let machine = Machine::bare();
    machine.metadata.set_handler(|_| Reply::status(503));
    let pod = Pod::new(&machine, node, node);
    let agent = pod.nodemeta.spawn(&["--timeout", "2s", "--log", "debug", "--refresh", "1s"]);
    agent.wait_for_log("stays while the zone is unknown");
    node.wait_until_reconciled(&agent);
    assert!(node.taints().contains(&UNINITIALIZED.into()));

    machine.metadata.set_handler(nova_metadata("server2"));
    wait_until_initialized(node, &agent);
    assert_eq!(node.label(ZONE).unwrap(), "zone-b");
}

#[test]
fn the_policy_refuses_a_pod_another_node() {
    let other = uninitialized("victim");
    let before = other.get();
    let machine = Machine::bare();
    let pod = Pod::new(&machine, Node("intruder"), other);
    let agent = pod.nodemeta.spawn(&[]);
    agent.wait_for_log("cannot change addresses");
    agent.wait_for_log("nodemeta may change only the Node that its Pod runs on");
    assert_eq!(other.get(), before);
    assert!(other.writes().iter().all(|w| w["requestObject"]["spec"]["taints"].is_null()));
}

#[test]
fn the_policy_gives_a_pod_no_more_than_its_kubelet_has_but_the_taint() {
    installed();
    let node = uninitialized("confined");
    let token = token(node);
    let label = |key: &str| json!({"metadata": {"labels": {key: "a"}}});
    let owner = json!({"apiVersion": "v1", "kind": "Node", "name": "a", "uid": INSTANCE});
    let refusal = |path: &str, patch: &Value| {
        let answer = cluster().request(Some(&token), "PATCH", path, patch);
        answer["message"].as_str().map(String::from)
    };
    for (part, patch, why) in [
        ("", label("node-role.kubernetes.io/worker"), "only the labels"),
        ("/status", label("node-restriction.kubernetes.io/pool"), "only the labels"),
        ("", json!({"spec": {"taints": []}}), "change no other"),
        ("", json!({"metadata": {"ownerReferences": [owner]}}), "owners"),
    ] {
        let refusal = refusal(&(node.path() + part), &patch);
        assert!(refusal.as_ref().is_some_and(|text| text.contains(why)), "{patch}: {refusal:?}");
    }
    for key in ["failure-domain.beta.kubernetes.io/zone", "a.node.kubernetes.io/b", "notkubernetes.io/a", "pool"] {
        assert_eq!(refusal(&node.path(), &label(key)), None);
    }
}

#[test]
fn the_kubelets_own_node_ip_leads_and_an_outage_without_state_takes_no_address() {
    let node = uninitialized("tunnel");
    node.patch(json!({"metadata": {"annotations": {"alpha.kubernetes.io/provided-node-ip": "198.51.100.99"}}}));
    let mut machine = Machine::bare();
    machine.vm = machine.vm.nic("tunnel0", "02:00:00:00:00:99", &["198.51.100.99/32"]);
    let pod = Pod::new(&machine, node, node);
    let agent = pod.nodemeta.spawn(&[]);
    wait_until_initialized(node, &agent);
    let addresses = node.get()["status"]["addresses"].take();
    assert_eq!(addresses[0], json!({"type": "InternalIP", "address": "198.51.100.99"}));
    assert!(addresses.to_string().contains("ExternalIP"));
    agent.stop().success();

    std::fs::remove_dir_all(pod.nodemeta.state_dir()).unwrap();
    machine.metadata.set_handler(|_| Reply::status(503));
    node.set_label(ZONE, None);
    let agent = pod.nodemeta.spawn(&["--timeout", "2s", "--log", "debug"]);
    node.wait_for_label(&agent, ZONE, "zone-b");
    node.wait_until_reconciled(&agent);
    assert_eq!(node.get()["status"]["addresses"], addresses);
}

#[test]
fn a_rotated_token_is_followed() {
    let node = Node("token").create(json!({}));
    let machine = Machine::bare();
    let pod = Pod::new(&machine, node, node);
    let agent = pod.nodemeta.spawn(&[]);
    let first = credential_in_use(node, &agent);
    pod.account.write("token", token(node));
    assert_ne!(credential_in_use(node, &agent), first);
}

#[test]
fn a_kubelets_credential_does_all_but_the_taint_and_says_why() {
    let node = uninitialized("kubelet-only");
    let machine = Machine::of(node);
    let nodemeta = machine.agent();
    let agent = nodemeta.spawn(&["run", "--initialize-node", "--ip-family", "ipv6,ipv4"]);
    agent.wait_for_log("run initialize-node in the DaemonSet");
    let addresses = &node.get()["status"]["addresses"];
    assert_eq!(addresses[0]["address"], "2001:db8:1::20");
    assert_eq!(addresses[1]["address"], "192.0.2.20");
    assert_eq!(node.taints(), ["dedicated", UNINITIALIZED, NOT_READY]);
}

#[test]
fn the_unit_does_not_lock_the_daemonset_out_of_removing_the_taint() {
    let node = uninitialized("unit-and-pod");
    let machine = Machine::of(node);
    let nodemeta = machine.agent();
    let unit = nodemeta.spawn(&["run", "--label", "from=unit"]);
    node.wait_for_label(&unit, "from", "unit");
    let pod = Pod::new(&machine, node, node);
    let agent = pod.nodemeta.spawn(&["--log", "debug", "--output-dir", nodemeta.output_dir().to_str().unwrap()]);
    wait_until_initialized(node, &agent);
    node.wait_until_reconciled(&agent);
    assert_eq!(node.writes().len(), 3);
    assert_eq!(node.label("from").unwrap(), "unit");
}
