//! Finding CloudStack's virtual router, with real dnsmasq and real DHCP clients.

mod bad_candidates;
mod clients;

use serde_json::json;
use testkit::*;

/// CloudStack's firmware with no UUID, so that the id has to come from the router.
fn guest() -> Root {
    Root::cloudstack(ID).without("sys/class/dmi/id/product_uuid")
}

/// Has the router ignore DHCPINFORM, which comes from a port other than a DHCP client's.
fn ignore_informs(lab: &RouterLab) {
    let rules = "table ip lab { chain in { type filter hook input priority 0; udp dport 67 udp sport != 68 drop; }; }";
    run_tool(lab.router.command("nft").arg(rules));
}

/// A lab where only a lease can name the router: no DNS, no answer to DHCPINFORM, another gateway.
fn lease_only(settings: &[(&str, &str)]) -> RouterLab {
    let lab = RouterLab::up(settings).without_dns();
    ignore_informs(&lab);
    lab
}

#[track_caller]
fn assert_finds_router(node: &Nodemeta) {
    let identity = node.show();
    let expected = json!({"instanceId": ID, "zone": "Zone A", "nodeIps": ["192.0.2.10"], "warnings": []});
    assert_fields(&identity, expected);
    assert_eq!(identity["sources"]["instanceId"], "metadata-service");
}

/// The control for the tests that use `lease_only`.
#[test]
fn with_every_method_shut_the_router_is_not_found() {
    let (root, lab) = (guest(), lease_only(&[]));
    let node = Nodemeta::inside(&root, &lab.vm);
    node.run(&["show", "--timeout", "3s"]).fails(1).says("metadata-service").says("192.0.2.1");
    assert_eq!(lab.read("http.log"), "");
}

#[test]
fn each_sample_lease_names_the_router_although_it_is_not_the_gateway() {
    let lab = lease_only(&[]);
    for client in ["dhclient", "dhcpcd", "networkd", "networkmanager"] {
        println!("{client}");
        let root = guest().copy(&format!("cloudstack/leases/{client}"), "");
        assert_finds_router(&Nodemeta::inside(&root, &lab.vm));
    }
}

#[test]
fn the_dns_name_alone_finds_the_router() {
    let lab = RouterLab::up(&[]);
    ignore_informs(&lab);
    let root = guest().file("etc/resolv.conf", "nameserver 192.0.2.5\n");
    assert_finds_router(&Nodemeta::inside(&root, &lab.vm));
    assert!(lab.read("dnsmasq.log").contains("query[A] data-server"));
}

#[test]
fn an_unprivileged_dhcpinform_alone_finds_the_router_and_takes_no_lease() {
    let (root, lab) = (guest(), RouterLab::up(&[]).without_dns());
    assert_finds_router(&Nodemeta::inside(&root, &lab.vm).unprivileged());
    let log = lab.read("dnsmasq.log");
    assert!(log.contains("DHCPINFORM") && !log.contains("DHCPDISCOVER") && !log.contains("DHCPREQUEST"), "{log}");
    assert_eq!(lab.read("dnsmasq.leases"), "");
}

#[test]
fn the_gateway_is_the_last_resort_when_the_lease_names_no_server() {
    let lab = lease_only(&[("GATEWAY", "192.0.2.5")]);
    let root = guest().copy("cloudstack/leases/networkmanager/var", "var");
    assert_finds_router(&Nodemeta::inside(&root, &lab.vm));
}

#[test]
fn with_a_lease_each_value_is_asked_for_once() {
    let (root, lab) = (guest().copy("cloudstack/leases/dhclient", ""), RouterLab::up(&[]));
    Nodemeta::inside(&root, &lab.vm).run(&["labels"]).success();
    let log = lab.read("http.log");
    let paths: Vec<_> = log.split(' ').filter(|word| word.starts_with("/latest")).collect();
    let distinct = std::collections::BTreeSet::from_iter(&paths);
    assert!(!paths.is_empty() && paths.len() == distinct.len(), "{log}");
}

#[test]
fn a_capture_replays_whichever_method_found_the_router() {
    let lease = (guest().copy("cloudstack/leases/dhcpcd", ""), lease_only(&[]));
    let inform = (guest(), RouterLab::up(&[]).without_dns());
    let dns = (guest(), RouterLab::up(&[]));
    ignore_informs(&dns.1);
    for (root, lab) in [lease, inform, dns] {
        let node = Nodemeta::inside(&root, &lab.vm);
        node.run(&["capture", "saved"]).success();
        assert_finds_router(&Nodemeta::replay(&node.path("saved")));
    }
}
