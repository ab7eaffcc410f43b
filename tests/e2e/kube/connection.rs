//! What can lie between the agent and the API server, and what that server can do to it.

use std::net::TcpListener;
use std::time::{Duration, Instant};

use serde_json::json;
use testkit::{Reply, Request, Running};

use super::cluster::{Cluster, Node, SERVER, cluster};
use super::machine::{KUBECONFIG, LISTEN, Machine};
use super::relay::Relay;
use super::{UNINITIALIZED, ZONE};

const BALANCER: &str = "https://127.0.0.1:16445";

/// A real HAProxy in the guest, at [`BALANCER`].
fn haproxy(machine: &Machine, idle: &str, bind_options: &str, rest: &str) -> Running {
    let config = format!(
        "global\n maxconn 50\nlisten api\n mode tcp\n timeout connect 5s\n timeout client {idle}\n \
         timeout server {idle}\n bind 127.0.0.1:16445 {bind_options}\n {rest}\n"
    );
    machine.root.write("haproxy.cfg", config);
    let mut command = machine.vm.guest.command("haproxy");
    command.args(["-db", "-f", &machine.root.arg("haproxy.cfg")]);
    let haproxy = Running::start(command);
    haproxy
        .wait_until("its port", || machine.vm.guest.enter(|| std::net::TcpStream::connect("127.0.0.1:16445").is_ok()));
    haproxy
}

fn stays_ready_behind_haproxy(name: &'static str, idle: &str, cuts: usize, option: &str) {
    let node = Node(name).create(json!({}));
    let machine = Machine::of(node);
    let haproxy = haproxy(&machine, idle, "", &format!("server api {SERVER}\n {option}"));
    let nodemeta = machine.agent().with(&["--kube-api-server", BALANCER]);
    let agent = nodemeta.spawn(&["run", "--listen", LISTEN]);
    node.wait(&agent, "Events", |node| node.events("NodeUpdated").len() == 1);

    let before = machine.relay.attempts();
    node.wait(&agent, "the cuts", |_| {
        assert_eq!(machine.page("/readyz").0, 200, "{}", agent.stderr());
        machine.relay.attempts() >= before + cuts
    });
    node.set_label(ZONE, None);
    let removed = Instant::now();
    node.wait_for_label(&agent, ZONE, "zone-b");
    assert!(removed.elapsed() < Duration::from_secs(5));
    assert!(!agent.stderr().contains("cannot watch"), "{}", agent.stderr());

    drop(haproxy);
    let stopped = Instant::now();
    agent.wait_until("503", || machine.page("/readyz").0 == 503);
    assert!(stopped.elapsed() < Duration::from_secs(10));
}

#[test]
fn a_load_balancer_that_cuts_idle_connections_is_no_fault() {
    std::thread::scope(|threads| {
        threads.spawn(|| stays_ready_behind_haproxy("idle-20s", "20s", 2, ""));
        threads.spawn(|| stays_ready_behind_haproxy("idle-fin", "3s", 6, ""));
        threads.spawn(|| stays_ready_behind_haproxy("idle-rst", "3s", 6, "option nolinger"));
    });
}

#[test]
fn an_outage_costs_a_list_and_a_watch() {
    let node = Node("one-request").create(json!({}));
    let machine = Machine::of(node);
    let nodemeta = machine.agent();
    let agent = nodemeta.spawn(&["run"]);
    node.wait(&agent, "Events", |node| node.events("NodeUpdated").len() == 1);
    machine.relay.cut();
    agent.wait_for_log("cannot reach the API server");
    let before = node.requests().len();
    machine.relay.restore();
    agent.wait_for_log("the watch works again");
    node.wait(&agent, "the audit log", |node| node.requests().len() > before + 1);
    assert_eq!(node.requests().len(), before + 2);
}

#[test]
fn a_server_with_streaming_lists_is_watched_again_after_an_outage() {
    let cluster = Cluster::start(&["--port", "16444", "--watch-list"]);
    cluster.sh(r#"kubectl create -f - <<<'{"apiVersion":"v1","kind":"Node","metadata":{"name":"a"}}'"#, &[]);
    let machine = Machine::bare();
    machine.root.write(KUBECONFIG, cluster.sh("node_kubeconfig a", &[]));
    let relay = Relay::start(&machine.vm.guest, cluster.address());
    let nodemeta = machine.agent();
    let agent = nodemeta.spawn(&["run"]);
    let has_zone =
        || cluster.sh("kube_curl admin.kubeconfig /api/v1/nodes/a | jq .metadata.labels", &[]).contains("zone-b");
    agent.wait_until("the zone", has_zone);

    relay.cut();
    agent.wait_for_log("cannot reach the API server");
    cluster.sh(r#"kubectl label node a "$1-""#, &[ZONE]);
    relay.restore();
    agent.wait_until("the zone again", has_zone);
}

#[test]
fn a_slow_event_does_not_delay_the_removal_of_the_taint() {
    // An admission webhook that never answers holds up the creation of this Node's Events.
    let webhook = TcpListener::bind("127.0.0.1:0").unwrap();
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "slow-events"},
        "webhooks": [{
            "name": "slow.events.invalid", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "timeoutSeconds": 30, "failurePolicy": "Ignore",
            "clientConfig": {"url": format!("https://{}", webhook.local_addr().unwrap())},
            "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["events"]}],
            "matchConditions": [{"name": "node", "expression": "object.involvedObject.name == 'slow-events'"}],
        }],
    });
    cluster().sh(r#"kubectl create -f - <<<"$1""#, &[&configuration.to_string()]);
    let node =
        Node("slow-events").create(json!({"spec": {"taints": [{"key": UNINITIALIZED, "effect": "NoSchedule"}]}}));
    let machine = Machine::bare();
    machine.root.write(KUBECONFIG, cluster().read("admin.kubeconfig"));
    let nodemeta = machine.agent();
    let agent = nodemeta.spawn(&["run", "--initialize-node", "--node-name", node.0]);
    node.wait(&agent, "the taint to go", |node| !node.taints().contains(&UNINITIALIZED.into()));
    assert_eq!(node.events("NodeUpdated"), [""; 0]);

    drop(webhook);
    node.wait(&agent, "the Events", |node| node.events("NodeUpdated").len() == 1);
}

/// A server that repeats the request's token in its refusal of a `list`, a `watch` or a `patch`.
fn echo_token(request: &Request, refused: &str) -> Reply {
    let token = request.header("authorization").unwrap_or_default();
    let message = format!("no {refused} for {token}, or \"{}\"", &token[token.len() / 2..]);
    let status = json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": 403, "message": message});
    let node = json!({"metadata": {"name": "a", "uid": "u", "resourceVersion": "1"}});
    match (request.method.as_str(), request.param("watch").is_some(), refused) {
        ("GET", true, "watch") => Reply::ok(format!("{}\n", json!({"type": "ERROR", "object": status}))),
        ("GET", true, _) => Reply::stream(|stream| std::io::copy(stream, &mut std::io::sink()).map(drop)),
        ("GET", false, "watch" | "patch") => {
            Reply::json(200, &json!({"metadata": {"resourceVersion": "1"}, "items": [node]}))
        }
        _ => Reply::json(403, &status),
    }
}

#[test]
fn a_token_that_the_server_repeats_is_not_shown() {
    let token: String = (0..100).map(|n| format!("CANARY{n:02}-")).collect();
    for refused in ["list", "watch", "patch"] {
        let machine = Machine::bare();
        let server = machine.vm.guest.mock("127.0.0.1:0", move |request| echo_token(request, refused));
        machine.root.write("server.pem", cluster().read("server.crt") + &cluster().read("server.key"));
        let tls = format!("ssl crt {}", machine.root.arg("server.pem"));
        let _haproxy = haproxy(&machine, "60s", &tls, &format!("server api {}", server.address()));
        machine.root.write(KUBECONFIG, cluster().sh(r#"token_kubeconfig "$1""#, &[&token]));
        let nodemeta = machine.agent().with(&["--kube-api-server", BALANCER, "--node-name", "a"]);
        let agent = nodemeta.spawn(&["run", "--listen", LISTEN, "--log", "trace"]);
        agent.wait_for_log(&format!("no {refused} for Bearer"));
        assert!(!machine.page("/readyz").1.contains("CANARY"));
        agent.stop().never_shows("CANARY");
    }
}
