//! Each input is read whole up to its size limit, and refused, with the limit, one byte above it.

use serde_json::json;
use testkit::*;

use crate::support::*;

const SMALL: usize = 4 << 10;
const DOCUMENT: usize = 1 << 20;

fn padded(text: &str, size: usize) -> String {
    text.to_owned() + &" ".repeat(size - text.len())
}

#[test]
fn a_small_file_may_have_4_kib() {
    let root = |size| Root::empty().file("etc/qingcloud/instance-id", padded("i-abcd1234", size));
    assert_eq!(Nodemeta::offline(&root(SMALL)).get("instance-id"), "i-abcd1234");
    Nodemeta::offline(&root(SMALL + 1)).run(&["show"]).fails(1).says("4 KiB");
}

#[test]
fn a_reply_may_have_4_kib_of_text_or_1_mib_of_json() {
    for (path, limit, stated) in [(INSTANCE_TYPE, SMALL, "4 KiB"), (META_DATA, DOCUMENT, "1 MiB")] {
        let show = |size| {
            let pad = move |_: &Request, reply: Reply| Reply::ok(padded(str::from_utf8(&reply.body).unwrap(), size));
            let service = Mock::start(nova_except("server1", path, pad));
            Nodemeta::loopback(&Root::openstack(SERVER1), &service.url()).show()
        };
        assert_eq!(show(limit)["instanceType"], "m1.large");
        assert_warns(&show(limit + 1), &[path, stated]);
    }
}

#[test]
fn a_file_on_a_drive_may_have_1_mib() {
    let show = |size| {
        let files = Root::empty().file(&META_DATA[1..], padded(&meta_data(json!({})).to_string(), size));
        Nodemeta::offline(&Root::openstack(ID).drive(fat_image("config-2", files.path()))).show()
    };
    assert_eq!(show(DOCUMENT)["zone"], "zone-a");
    assert_warns(&show(DOCUMENT + 1), &["meta_data.json", "1 MiB"]);
}

#[test]
fn cloud_inits_data_may_have_4_mib() {
    let data = sample_text(&format!("cloud-init/openstack-24.4/{INSTANCE_DATA}"));
    let show = |size| Nodemeta::offline(&Root::openstack(ID).file(INSTANCE_DATA, padded(&data, size))).show();
    assert_eq!(show(4 << 20)["zone"], "az1");
    assert_warns(&show((4 << 20) + 1), &["instance-data.json", "4 MiB"]);
}

#[test]
fn a_config_file_may_have_1_mib() {
    for (flag, text) in [("--config", "region = RegionOne\n"), ("--cloud-config", REGION_ONE)] {
        let run = |size| {
            let root = nova_guest(json!({})).file("given", padded(text, size));
            Nodemeta::offline(&root).run(&["get", "region", flag, &root.arg("given")])
        };
        assert_eq!(run(DOCUMENT).success().line(), "RegionOne");
        run(DOCUMENT + 1).fails(2).says("1 MiB");
    }
}

#[test]
fn a_capture_may_have_8_mib() {
    let capture = std::fs::read_to_string(repo("examples/openstack/capture.json")).unwrap();
    let run = |size| Nodemeta::replay(Root::empty().file("capture.json", padded(&capture, size)).path()).run(&["show"]);
    run(8 << 20).success();
    run((8 << 20) + 1).fails(2).says("8 MiB");
}

#[test]
fn fifty_thousand_addresses_are_all_listed() {
    let many = Vec::from_iter((1..=50_000).map(|number| format!("2001:db8::{number:x}")));
    let document = serde_json::json!({"links": [], "networks": [{"ip_address": many}]}).to_string();
    let path = "/openstack/latest/network_data.json";
    let service = Mock::start(nova_except("server1", path, move |_, _| Reply::ok(document.clone())));
    let root = Root::openstack(SERVER1);
    let listed = Nodemeta::loopback(&root, &service.url()).get("internal-ip");
    assert_eq!(listed.matches("2001:db8::").count(), 50_000);
}
