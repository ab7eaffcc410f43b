//! CloudStack's router: its empty keys, and the changes that it misses.

use serde_json::json;
use testkit::*;

use super::written;
use crate::support::*;

const HOST_KEY: &str = "hypervisor-host-name";
const HOST_LABEL: &str = "nodemeta/host-id";

fn has_label(node: &Nodemeta, key: &str) -> bool {
    written(node)["labels"][key].is_string()
}

#[test]
fn a_key_that_is_empty_for_one_request_is_asked_again() {
    let root = Root::cloudstack(ID);
    let show = |router: &Mock| Nodemeta::loopback(&root, &router.url()).with(&["--host-label"]).show();
    let expected = show(&Mock::start(cloudstack_router("shared")));
    for key in ["availability-zone", "service-offering", "local-hostname", "local-ipv4", "vm-id", HOST_KEY] {
        let real = cloudstack_router("shared");
        let is_rewritten = move |request: &Request| request.path.ends_with(key) && request.attempt == 0;
        let router = Mock::start(move |request| if is_rewritten(request) { Reply::ok("") } else { real(request) });
        assert_eq!(show(&router), expected, "{key}");
    }
}

#[test]
fn the_host_label_goes_when_the_router_stops_telling_the_host() {
    for value in [None, Some("")] {
        let (root, router) = (Root::cloudstack(ID), Router::new("shared"));
        let server = Mock::start(router.handler());
        let node = Nodemeta::loopback(&root, &server.url()).with(&["--host-label"]);
        let agent = node.spawn(&["run", "--refresh", "1s"]);
        agent.wait_until("the host label", || has_label(&node, HOST_LABEL));
        router.set(HOST_KEY, value);
        agent.wait_until("the label to go", || !has_label(&node, HOST_LABEL));
        agent.stop().success();
        assert!(has_label(&node, ZONE_LABEL) && !node.output_file("kubelet.env").contains(HOST_LABEL));
    }
}

#[test]
fn the_host_label_takes_another_key_also_where_it_is_reported_missing() {
    let (root, router) = (Root::cloudstack(ID), Router::new("shared"));
    let server = Mock::start(router.handler());
    let node = Nodemeta::loopback(&root, &server.url()).with(&["--host-label"]);
    let host = labels(&node).remove(HOST_LABEL).unwrap();
    let node = node.with(&["--host-label-key", "example.org/host"]);
    node.run(&["write"]).success();
    assert!(node.output_file("kubelet.env").contains(&format!("example.org/host={host}")));
    assert!(!has_label(&node, HOST_LABEL));

    let root = nova_guest(json!({}));
    let node = Nodemeta::offline(&root).with(&["--host-label", "--host-label-key", "example.org/host"]);
    node.run(&["labels"]).success().says("host-id");
    assert!(node.run(&["doctor"]).stdout.contains("the label example.org/host is missing"));
}

#[test]
fn a_host_that_only_the_api_tells_outlasts_its_outage() {
    let (api, router) = (CloudApi::<CloudStack>::start(), Mock::start(cloudstack_router("isolated")));
    api.cloud().machines[0]["hostname"] = "kvm-07".into();
    let root = api.guest();
    let node = Nodemeta::loopback(&root, &router.url()).with(&["--host-label"]);
    node.run(&["write"]).success();
    api.server.set_handler(|_| Reply::status(503));
    node.run(&["write"]).success().says("503");
    assert_eq!(written(&node)["labels"][HOST_LABEL], "kvm-07");
}

#[test]
fn an_offering_in_angle_brackets_is_the_type_and_a_page_is_not() {
    let (root, router) = (Root::cloudstack(ID), Router::new("isolated"));
    let server = Mock::start(router.handler());
    let show = |offering| {
        router.set("service-offering", Some(offering));
        Nodemeta::loopback(&root, &server.url()).show()
    };
    for offering in ["<2 vCPU> 4 GB", "<small>", "<4 GB, >2 cores"] {
        assert_eq!(show(offering)["instanceType"], offering);
    }
    for page in ["<h1>Busy</h1>", "<!DOCTYPE html>Busy", "<HTML>Busy", "<?xml version='1.0'?><a/>"] {
        let identity = show(page);
        assert_eq!(identity["instanceType"], json!(null));
        assert_warns(&identity, &["HTML page"]);
    }
}

#[test]
fn a_live_resize_follows_the_api_and_does_not_flip_back() {
    let (api, router) = (CloudApi::<CloudStack>::start(), Router::new("isolated"));
    let (root, server) = (api.guest(), Mock::start(router.handler()));
    let node = Nodemeta::loopback(&root, &server.url());
    let has_type = |wanted: &str| written(&node)["instanceType"] == wanted;
    let mut agent = node.spawn(&["run", "--refresh", FOREVER]);
    agent.wait_until("the first identity", || has_type("2 vCPU, 4 GB RAM"));
    assert_eq!(api.server.connections(), 0);

    api.cloud().resize("16 vCPU, 64 GB RAM");
    agent.signal(Signal::Hup);
    agent.wait_until("the new type", || has_type("16 vCPU, 64 GB RAM"));
    let addresses = written(&node)["addresses"].clone();

    api.server.set_handler(|_| Reply::status(503));
    agent.signal(Signal::Hup);
    agent.wait_until("the outage", || written(&node)["warnings"].to_string().contains("503"));
    assert_fields(&written(&node), json!({"instanceType": "16 vCPU, 64 GB RAM", "addresses": addresses}));
    agent.stop().success();

    // A new process, with cloud-init's copy of the old offering too, while the API is down and once it is back.
    let copy = json!({"v1": {"platform": "cloudstack"}, "ds": {"meta_data": {"service-offering": "2 vCPU, 4 GB RAM"}}});
    root.write(INSTANCE_DATA, copy.to_string());
    for _ in 0..2 {
        node.run(&["write"]).success();
        assert!(has_type("16 vCPU, 64 GB RAM"), "{:#}", written(&node));
        api.server.set_handler(api.handler());
    }

    // The router learns of a resize while the VM is stopped, and then needs no help.
    api.server.set_handler(|_| Reply::status(503));
    router.set("service-offering", Some("Tiny"));
    node.run(&["write"]).success();
    assert!(has_type("Tiny"));
}

#[test]
fn with_api_never_a_refresh_follows_the_router_alone() {
    let (api, router) = (CloudApi::<CloudStack>::start(), Router::new("isolated"));
    let (root, server) = (api.guest(), Mock::start(router.handler()));
    let node = Nodemeta::loopback(&root, &server.url());
    let agent = node.spawn(&["run", "--refresh", "1s", "--api", "never"]);
    agent.wait_until("the first identity", || has_label(&node, TYPE_LABEL));
    router.set("service-offering", Some("Huge"));
    agent.wait_until("the new type", || written(&node)["instanceType"] == "Huge");
    agent.stop().success();
    assert_eq!(api.server.connections(), 0);
}
