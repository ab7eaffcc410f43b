//! Changes in the cloud reach the Node. Outages do not.

use serde_json::json;
use testkit::*;

use super::cluster::Node;
use super::machine::{FLAVOR, Machine, nova_with};
use super::{TYPE, ZONE};

const BETA_TYPE: &str = "beta.kubernetes.io/instance-type";

#[test]
fn a_resize_and_a_migration_beat_the_config_drive() {
    let labels = json!({"example.org/team": "db", BETA_TYPE: FLAVOR});
    let node = Node("resized").create(json!({"metadata": {"labels": labels}}));
    let mut machine = Machine::of(node);
    machine.root = machine.root.drive(nova_drive("server2", "iso"));
    let nodemeta = machine.agent().with(&["--refresh", "1s"]);
    let agent = nodemeta.spawn(&["run"]);
    node.wait_for_label(&agent, TYPE, FLAVOR);

    machine.metadata.set_handler(nova_with("m1.huge", "zone-c"));
    node.wait_for_label(&agent, TYPE, "m1.huge");
    node.wait_for_label(&agent, ZONE, "zone-c");
    agent.wait_for_log(r#"to "zone-c" (was "zone-b")"#);
    assert_eq!(node.label("example.org/team").unwrap(), "db");
    machine.refreshes(&agent, 1);
    let writes = node.writes();
    let mut patches = writes.iter().map(|w| &w["requestObject"]["metadata"]["labels"]);
    assert!(patches.any(|labels| labels[TYPE] == "m1.huge" && labels[BETA_TYPE] == "m1.huge"));
    machine.refreshes(&agent, 2);
    agent.stop().success();

    // With no live source and no state, the drive is all there is, and it is out of date.
    machine.metadata.set_handler(|_| Reply::status(503));
    std::fs::remove_dir_all(nodemeta.state_dir()).unwrap();
    let agent = nodemeta.spawn(&["run", "--log", "debug"]);
    agent.wait_for_log("replaces nothing");
    node.wait_until_reconciled(&agent);
    assert_eq!(node.writes().len(), writes.len());
    assert!(!nodemeta.output_file("kubelet.env").contains("zone-b"));
}

#[test]
fn a_dead_metadata_service_changes_no_label_even_without_state() {
    let node = Node("no-source").create(json!({}));
    let machine = Machine::of(node);
    let nodemeta = machine.agent().with(&["--refresh", "1s", "--timeout", "2s"]);
    let agent = nodemeta.spawn(&["run"]);
    node.wait_for_label(&agent, TYPE, FLAVOR);
    machine.metadata.set_handler(|_| Reply::reset());
    machine.refreshes(&agent, 3);
    agent.stop().success();

    std::fs::remove_dir_all(nodemeta.state_dir()).unwrap();
    let agent = nodemeta.spawn(&["run"]);
    assert_eq!(node.writes().len(), 1);
    node.set_label(ZONE, None);
    node.wait_for_label(&agent, ZONE, "zone-b");
    assert_eq!(node.label(TYPE).unwrap(), FLAVOR);

    machine.metadata.set_handler(nova_with("m1.huge", "zone-b"));
    node.wait_for_label(&agent, TYPE, "m1.huge");
}

#[test]
fn a_change_during_an_outage_of_the_api_server_arrives_after_it() {
    let node = Node("no-server").create(json!({}));
    let machine = Machine::of(node);
    let nodemeta = machine.agent();
    let agent = nodemeta.spawn(&["run", "--refresh", "1s"]);
    node.wait(&agent, "Events", |node| node.events("NodeUpdated").len() == 1);

    machine.relay.cut();
    let before = machine.relay.attempts();
    machine.metadata.set_handler(nova_with("m1.huge", "zone-b"));
    agent.wait_until("the file", || nodemeta.has_written("kubelet.env", "m1.huge"));
    agent.wait_for_log("cannot reach the API server");
    machine.refreshes(&agent, 3);
    assert!(machine.relay.attempts() - before < 10);
    assert_eq!(node.label(TYPE).unwrap(), FLAVOR);

    machine.relay.restore();
    node.wait_for_label(&agent, TYPE, "m1.huge");
    assert_eq!(node.label(ZONE).unwrap(), "zone-b");
}

#[test]
fn a_watch_whose_packets_vanish_is_replaced() {
    let node = Node("black-hole").create(json!({}));
    let machine = Machine::of(node);
    let nodemeta = machine.agent();
    let agent = nodemeta.spawn(&["run"]);
    node.wait(&agent, "Events", |node| node.events("NodeUpdated").len() == 1);

    let ports: Vec<_> = machine.relay.client_ports().iter().map(u16::to_string).collect();
    let rules = format!(
        "add table inet t; add chain inet t in {{ type filter hook input priority 0; }}; \
         add rule inet t in tcp dport {{ {} }} drop",
        ports.join(", ")
    );
    run_tool(machine.vm.guest.command("nft").arg(rules));
    node.set_label(ZONE, None);
    node.wait_for_label(&agent, ZONE, "zone-b");
    assert_eq!(node.requests().iter().filter(|request| request["verb"] == "watch").count(), 2);
}

/// The source gives `small`, fails, and then gives `large`.
fn survives_an_outage_and_follows_a_resize(
    node: Node,
    agent: &Running,
    [small, large]: [&str; 2],
    source: &Mock,
    resize: impl FnOnce(),
) {
    node.wait_for_label(agent, TYPE, small);
    let (labels, asked) = (node.get()["metadata"]["labels"].take(), source.requests().len());
    source.set_handler(|_| Reply::status(503));
    agent.wait_until("failed refreshes", || source.requests().len() >= asked + 3);
    node.wait_until_reconciled(agent);
    assert_eq!(node.get()["metadata"]["labels"], labels);
    resize();
    node.wait_for_label(agent, TYPE, large);
    assert_eq!(node.writes().len(), 2);
}

fn on_another_cloud(node: Node, root: Root) -> Machine {
    let mut machine = Machine::bare();
    machine.root = root;
    machine.join(node);
    machine
}

#[test]
fn a_resize_on_cloudstack_reaches_the_node() {
    let node = Node("cloudstack").create(json!({}));
    let machine = on_another_cloud(node, Root::cloudstack(ID));
    let router = machine.vm.cloud.mock("192.0.2.1:80", cloudstack_router("isolated"));
    let nodemeta = machine.agent();
    let agent = nodemeta.spawn(&["run", "--refresh", "1s", "--log", "debug", "--metadata-url", &router.url()]);
    let types = ["2-vCPU-4-GB-RAM", "Large"];
    survives_an_outage_and_follows_a_resize(node, &agent, types, &router, || {
        let recorded = cloudstack_router("isolated");
        router.set_handler(move |request| match request.path.ends_with("service-offering") {
            true => Reply::ok("Large"),
            false => recorded(request),
        });
    });
    assert_eq!(node.get()["spec"]["providerID"], format!("cloudstack:///{ID}"));
}

/// For the clouds whose only live source is the API.
fn a_resize_in_the_api_reaches_the_node<C: MockCloud>(provider_id: &str) {
    let node = Node(C::NAME).create(json!({}));
    let machine = on_another_cloud(node, C::guest());
    // The API must know the machine by one of its addresses.
    machine.vm.guest.ip("address add 192.0.2.10/24 dev eth0");
    let api = machine.vm.guest.enter(CloudApi::<C>::start);
    machine.root.write(C::CONFIG_PATH, api.config());
    api.cloud().resize("Small 2");
    let nodemeta = machine.agent();
    let agent = nodemeta.spawn(&["run", "--refresh", "1s", "--log", "debug"]);
    survives_an_outage_and_follows_a_resize(node, &agent, ["Small-2", "Huge-16"], &api.server, || {
        api.cloud().resize("Huge 16");
        api.server.set_handler(api.handler());
    });
    assert_eq!(node.get()["spec"]["providerID"], provider_id);
    assert_eq!(node.label(ZONE).unwrap(), C::ZONE);
    agent.stop().success().never_shows("CANARY");
}

#[test]
fn a_resize_on_qingcloud_reaches_the_node() {
    a_resize_in_the_api_reaches_the_node::<QingCloud>("qingcloud://i-abcd1234");
}

#[test]
fn a_resize_on_ovirt_reaches_the_node() {
    a_resize_in_the_api_reaches_the_node::<Ovirt>(&format!("ovirt://{ID}"));
}
