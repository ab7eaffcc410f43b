//! The sources that need no credentials, against the real Nova.

use std::io::Write;
use std::net::TcpStream;

use serde_json::{Value, json};
use testkit::*;

fn show(server: u8, args: &[&str]) -> Value {
    let lab = OpenStackLab::shared();
    // No UUID in DMI: the id has to come from Nova.
    let root = Root::empty().dmi("product_name", "OpenStack Nova");
    let identity = Nodemeta::inside(&root, &lab.netns).with(args).show();
    let expected = json!({
        "providerId": format!("openstack:///{}", lab.server(server, "ID")),
        "projectId": lab.var("LAB_PROJECT_ID"),
    });
    assert_no_warnings(&identity);
    assert_fields(&identity, expected);
    identity
}

#[test]
fn each_servers_metadata_service_gives_its_view() {
    for server in 1..=3 {
        let url = OpenStackLab::shared().server(server, "METADATA_URL");
        let identity = show(server, &["--metadata-url", url, "--live-wait", "60s"]);
        assert_nova_view(&identity, &format!("server{server}"), "metadata-service");
    }
}

#[test]
fn each_servers_iso_and_fat_drive_gives_its_view() {
    for server in 1..=3 {
        for kind in ["ISO", "VFAT"] {
            let drive = OpenStackLab::shared().server(server, kind);
            let identity = show(server, &["--offline", "--config-drive", drive]);
            assert_nova_view(&identity, &format!("server{server}"), "config-drive");
        }
    }
}

#[test]
fn a_resized_server_has_its_new_type_although_its_drive_has_the_old() {
    let lab = OpenStackLab::shared();
    let (url, drive) = (lab.server(3, "METADATA_URL"), lab.server(3, "ISO"));
    let identity = show(3, &["--metadata-url", url, "--config-drive", drive, "--live-wait", "60s"]);
    assert_fields(&identity, json!({"instanceType": "m1.large", "name": "worker-10"}));
}

/// Passes a request on to a server's metadata port in the lab, as Neutron's proxy would.
fn relay(server: u8, request: &Request) -> Reply {
    let lab = OpenStackLab::shared();
    let address = lab.server(server, "METADATA_URL").trim_start_matches("http://");
    let mut nova = lab.netns.enter(|| TcpStream::connect(address).unwrap());
    write!(nova, "GET {} HTTP/1.0\r\n\r\n", request.path).unwrap();
    Reply::raw(move |client| std::io::copy(&mut nova, client).map(drop))
}

/// `examples/remake` sets `UPDATE_EXAMPLE`, to keep this capture as `examples/openstack`.
#[test]
fn a_node_with_two_ports_is_captured_and_replays() {
    let lab = OpenStackLab::shared();
    let vm = Vm::without_nics()
        .nic("ens3", "fa:16:3e:00:02:01", &["198.51.100.20/24"])
        .nic("ens4", "fa:16:3e:00:02:02", &["192.0.2.20/24", "2001:db8:1::20/64"])
        .gateway("ens4", "192.0.2.1/24")
        .gateway("ens4", "2001:db8:1::1/64");
    vm.cloud.ip("address add 169.254.169.254/32 dev ens4");
    let _service = vm.cloud.mock("169.254.169.254:80", |request| relay(2, request));
    let root = Root::openstack(lab.server(2, "ID"))
        .drive(std::fs::read(lab.server(2, "ISO")).unwrap())
        .file("etc/hostname", "worker-2\n")
        .cloud_conf("[Global]\nregion = RegionOne\n");
    let node = Nodemeta::inside(&root, &vm.guest).with(&["--live-wait", "60s"]).env_remove("NODEMETA_STATE_DIR");

    let identity = node.show();
    let expected = json!({"region": "RegionOne", "zone": "zone-b", "nodeIps": ["192.0.2.20"], "warnings": []});
    assert_fields(&identity, expected);
    assert_eq!(addresses(&identity, "ExternalIP"), ["203.0.113.20"]);

    let folder = match std::env::var_os("UPDATE_EXAMPLE") {
        Some(_) => repo("examples/openstack"),
        None => node.path("saved"),
    };
    node.run(&["capture", folder.to_str().unwrap()]).success();
    assert_eq!(Nodemeta::replay(&folder).show(), identity);
    let saved = std::fs::read_to_string(folder.join("capture.json")).unwrap();
    assert!(!saved.contains("fake-") && !saved.contains("random_seed"), "{saved}");
}
