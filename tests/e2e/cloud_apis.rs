//! What the APIs of CloudStack, QingCloud, oVirt and Proxmox VE do with real interfaces, a resolver and TLS.

use std::process::Command;

use serde_json::{Value, json};
use testkit::*;

use crate::tls_front::Front;

/// A guest with one NIC, and the API on its loopback.
fn guest<C: MockCloud>(mac: &str, addresses: &[&str]) -> (Vm, CloudApi<C>) {
    let vm = Vm::without_nics().nic("eth0", mac, addresses).gateway("eth0", "192.0.2.1/24");
    let api = vm.guest.enter(CloudApi::start);
    (vm, api)
}

fn found_by_host_name<C: MockCloud>(host_name: &str) {
    for (mac, address) in [(C::MAC, "192.0.2.77/24"), ("02:00:00:00:00:77", "192.0.2.10/24")] {
        let (vm, api) = guest::<C>(mac, &[address]);
        api.cloud().add(&C::other_id(10), "worker-10");
        let root = api.workstation().file("etc/hostname", host_name);
        let identity = Nodemeta::inside(&root, &vm.guest).with(&["--provider", C::NAME, "--timeout", "20s"]).show();
        assert_fields(&identity, json!({"instanceId": C::ID, "zone": C::ZONE}));
        assert!(identity["providerId"].is_string() && identity["sources"]["instanceId"] == "api", "{identity:#}");
    }
}

#[test]
fn with_no_id_a_node_is_found_by_its_name_and_a_mac_or_an_address() {
    found_by_host_name::<CloudStack>("Worker-1.cs2cloud.internal");
    found_by_host_name::<QingCloud>("worker-1");
    found_by_host_name::<QingCloud>(QingCloud::ID);
    found_by_host_name::<Ovirt>("worker-1.example.org");
}

#[test]
fn an_address_that_comes_while_the_api_is_asked_shows_that_the_match_is_ours() {
    let (vm, api) = guest::<QingCloud>("02:00:00:00:00:77", &["192.0.2.77/24"]);
    let root = api.workstation().file("etc/hostname", "worker-1");
    let (namespace, real) = (vm.guest.name().to_owned(), api.handler());
    api.server.set_handler(move |request| {
        run_tool(Command::new("ip").args(["-n", &namespace, "address", "replace", "192.0.2.10/24", "dev", "eth0"]));
        real(request)
    });
    assert_eq!(Nodemeta::inside(&root, &vm.guest).with(&["--provider", "qingcloud"]).get("instance-id"), QingCloud::ID);
}

fn node_ip_on_network<C: MockCloud>(network: &str) -> String {
    let (vm, api) = guest::<C>("02:00:00:00:00:77", &["192.0.2.77/24"]);
    let vm = vm.nic("eth1", C::MAC, &["192.0.2.10/32"]);
    Nodemeta::inside(&api.guest(), &vm.guest).with(&["--node-ip-from", network]).get("node-ip")
}

#[test]
fn a_networks_name_chooses_the_node_ip() {
    assert_eq!(node_ip_on_network::<CloudStack>("cluster"), "192.0.2.10");
    assert_eq!(node_ip_on_network::<QingCloud>("k8s"), "192.0.2.10");
    assert_eq!(node_ip_on_network::<Proxmox>("vmbr0"), "192.0.2.10");
    assert_eq!(node_ip_on_network::<Ovirt>("ovirtmgmt"), "192.0.2.10");
}

#[test]
fn what_ovirt_repeats_of_a_failover_address_or_a_bridge_is_not_published() {
    let (vm, api) = guest::<Ovirt>(Ovirt::MAC, &["192.0.2.2/32", "192.0.2.10/24"]);
    let vm = vm.nic("cni0", "0a:58:c6:33:64:01", &["198.51.100.1/24"]);
    let reported = ["192.0.2.2", "192.0.2.3", "192.0.2.10"].map(|address| json!({"address": address}));
    api.cloud().vms[0]["reported_devices"]["reported_device"][1]["ips"]["ip"] = json!(reported);
    let root = api.guest();
    for (version, denied) in [((4, 5), vec![]), ((3, 5), vec![]), ((3, 1), vec!["reporteddevices"])] {
        api.cloud().version = version;
        api.cloud().denied = denied;
        let identity = Nodemeta::inside(&root, &vm.guest).show();
        assert_eq!(identity["addresses"], json!([{"type": "InternalIP", "address": "192.0.2.10"}]), "{version:?}");
        assert_eq!(identity["sources"]["addresses"], "api");
    }
}

/// A node whose resolver reads `hosts` in its root.
pub fn with_own_hosts_file(root: &Root, vm: &Vm) -> Nodemeta {
    let launcher =
        ["unshare", "--mount", "sh", "-ec", r#"mount --bind "$0" /etc/hosts; exec "$@""#, &root.arg("hosts")];
    Nodemeta::inside(root, &vm.guest).under(&launcher)
}

#[test]
fn without_reported_addresses_ovirts_name_is_resolved_and_a_node_keeps_only_its_own() {
    let (vm, api) = guest::<Ovirt>(Ovirt::MAC, &["192.0.2.10/24"]);
    api.cloud().vms[0]["reported_devices"] = json!({});
    let run = |address: &str, command: &[&str]| -> Value {
        let root = api.guest().file("hosts", format!("{address} worker-1.example.org\n"));
        with_own_hosts_file(&root, &vm).run(&[command, &["-o", "json"]].concat()).success().json()
    };
    assert_eq!(addresses(&run("192.0.2.20", &["instance", "get", ID]), "InternalIP"), ["192.0.2.20"]);
    assert_eq!(addresses(&run("192.0.2.20", &["show"]), "InternalIP"), ["192.0.2.10"]);
    assert_eq!(run("192.0.2.10", &["show"])["sources"]["addresses"], "api");
}

#[test]
fn an_ovirt_namesake_is_not_taken_for_this_machine_because_its_name_resolves_here() {
    let (vm, api) = guest::<Ovirt>("02:00:00:00:00:77", &["192.0.2.77/24"]);
    api.cloud().vms[0]["reported_devices"] = json!({});
    let name = "worker-1.example.org";
    let root = api.workstation().file("etc/hostname", name).file("hosts", format!("192.0.2.77 {name}\n"));
    with_own_hosts_file(&root, &vm).run(&["show"]).fails(1).says("none of its addresses");
}

#[test]
fn qingclouds_files_make_no_provider_id_when_they_name_another_machines_nic() {
    let nics = json!([{"nic_id": QingCloud::MAC, "private_ip": "192.0.2.10"}]);
    let metadata = json!({"zone_id": "pek3b", "vxnets": nics}).to_string();
    let root = Root::sample("qingcloud/roots/plain").file("etc/qingcloud/userdata/metadata.json", metadata);
    let show = |mac| {
        let (vm, _api) = guest::<QingCloud>(mac, &["192.0.2.77/24"]);
        Nodemeta::inside(&root, &vm.guest).with(&["--offline"]).show()
    };
    assert_fields(&show(QingCloud::MAC), json!({"providerId": "qingcloud://i-abcd1234", "zone": "pek3b"}));
    let clone = show("02:00:00:00:00:77");
    assert_fields(&clone, json!({"providerId": null, "zone": null}));
    assert_warns(&clone, &["metadata.json", "clone"]);
}

#[test]
fn a_qingcloud_clone_never_gets_its_templates_provider_id() {
    let (vm, api) = guest::<QingCloud>(QingCloud::MAC, &["192.0.2.10/24"]);
    let root = api.guest().file("etc/hostname", "renamed");
    let node = Nodemeta::inside(&root, &vm.guest);
    let provider_id = |api_mode: &str| {
        node.run(&["write", "--api", api_mode]).success();
        serde_json::from_str::<Value>(&node.output_file("identity.json")).unwrap()["providerId"].take()
    };
    assert_eq!(provider_id("auto"), "qingcloud://i-abcd1234");

    // The same disk, with the template's id file and state, behind another NIC.
    vm.guest.ip("link set eth0 address 52:54:00:00:00:77");
    vm.guest.ip("address delete 192.0.2.10/24 dev eth0");
    for api_mode in ["never", "auto", "never"] {
        assert_eq!(provider_id(api_mode), Value::Null, "{api_mode}");
    }
    api.cloud().add("i-clone001", "renamed");
    api.cloud().instances[1]["vxnets"] = json!([{"nic_id": "52:54:00:00:00:77", "role": 1}]);
    assert_eq!(provider_id("auto"), "qingcloud://i-clone001");
    assert_eq!(provider_id("never"), Value::Null);
}

/// Looks the instance up through TLS, with `lines` added to the config and the system's roots in `trusted`.
fn through_tls<C: MockCloud>() -> impl Fn(&str, &str) -> Output {
    let netns = Netns::sealed();
    let api = netns.enter(CloudApi::<C>::start);
    let front = Front::start(&netns, [&api.server.url(); 2].map(String::as_str), "optional");
    move |lines, trusted| {
        let (front, _api) = (&front, &api);
        front.root.write(C::CONFIG_PATH, C::config(&format!("https://127.0.0.1:{}", front.port)) + lines);
        let node = Nodemeta::inside(&front.root, &netns).env("SSL_CERT_FILE", &front.root.arg(trusted));
        node.run(&["instance", "get", C::ID, "--timeout", "1h"])
    }
}

#[test]
fn a_private_ca_is_trusted_only_when_named() {
    let get = through_tls::<CloudStack>();
    get("", "ca.crt").success();
    get("", "other.crt").fails(1).says("TLS to 127.0.0.1").says("SSL_CERT_FILE");
    get("ssl-no-verify = true", "other.crt").success().says("ssl-no-verify").says("not verified");

    let get = through_tls::<QingCloud>();
    get("", "ca.crt").success();
    get("", "other.crt").fails(1).says("TLS to 127.0.0.1").says("SSL_CERT_FILE");

    let get = through_tls::<Ovirt>();
    get("ca-file = /ca.crt", "other.crt").success();
    get("", "other.crt").fails(1).says("TLS to 127.0.0.1").says("set ca-file");
    get("ca-file = /other.crt", "ca.crt").fails(1).says("check ca-file");
    get("insecure = true", "other.crt").success().says("not verified");
}

#[test]
fn proxmoxs_private_ca_is_trusted_only_when_named() {
    let get = through_tls::<Proxmox>();
    get("    ca_file: /ca.crt", "other.crt").success();
    get("", "other.crt").fails(1).says("TLS to 127.0.0.1").says("set ca_file").says("pve-root-ca.pem");
    get("    ca_file: /other.crt", "ca.crt").fails(1).says("check ca_file");
    get("    insecure: true", "other.crt").success().says("not verified");
}

#[test]
fn proxmox_vms_that_share_a_uuid_are_told_apart_by_mac() {
    let (vm, api) = guest::<Proxmox>("bc:24:11:00:00:02", &["192.0.2.10/24"]);
    let root = api.guest();
    let show = || Nodemeta::inside(&root, &vm.guest).show();
    // The token sees only the copy, which has this machine's name too.
    let identity = show();
    assert_fields(&identity, json!({"instanceId": ID, "zone": null}));
    assert_warns(&identity, &["VM 100", "none of its MACs"]);

    let mut cloud = api.cloud();
    cloud.add(ID, "renamed");
    cloud.vms[1].entry["node"] = "pve2".into();
    cloud.vms[1].config["net0"] = "e1000=BC:24:11:00:00:02,bridge=vmbr0".into();
    drop(cloud);
    assert_fields(&show(), json!({"vmid": "101", "zone": "pve2"}));
}
