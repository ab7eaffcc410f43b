//! Bad input fails its own source, with the reason, and nothing else.

use serde_json::{Value, json};
use testkit::*;

use crate::support::*;

const PORTAL: &str = "<html><body>Please log in</body></html>";

fn find(image: &[u8], text: &[u8]) -> usize {
    image.windows(text.len()).position(|window| window == text).unwrap()
}

/// A guest whose cloud-init is sound, with a drive that is not.
fn beside_cloud_init(image: &[u8]) -> Value {
    let identity = Nodemeta::offline(&Root::sample("cloud-init/openstack-24.4").drive(image)).show();
    assert_fields(&identity, json!({"instanceId": ID, "zone": "az1"}));
    identity
}

#[test]
fn a_cut_drive_fails_alone() {
    for kind in ["iso", "vfat"] {
        let image = nova_drive("server1", kind);
        let first_document = find(&image, b"{\"");
        for length in [0, 100, 512, 33_000, 40_000, first_document] {
            println!("{kind} cut at {length}");
            assert_warns(&beside_cloud_init(&image[..length]), &["config-drive"]);
        }
    }
}

#[test]
fn a_drive_that_holds_no_file_system_fails_alone() {
    for byte in [0x00, 0xff, b'x'] {
        assert_warns(&beside_cloud_init(&vec![byte; 1 << 20]), &["config-drive"]);
    }
}

#[test]
fn damage_to_a_drives_structures_never_crashes_or_hangs() {
    let files = nova_guest(json!({"uuid": SERVER1}));
    let fat = fat_image("config-2", &files.join("var/lib/cloud/seed/config_drive"));
    let mut random = fastrand::Rng::with_seed(2);
    for (image, start) in [(nova_drive("server1", "iso"), 16 * 2048), (fat, 0)] {
        let end = find(&image, b"{\"");
        let used: Vec<usize> = (start..end).filter(|&at| image[at] != 0).collect();
        let root = Root::openstack(SERVER1).drive(&image);
        let node = Nodemeta::offline(&root).with(&["--timeout", FOREVER]);
        for round in 0..60 {
            let mut damaged = image.clone();
            for _ in 0..=used.len() / 200 + round / 4 {
                let at = used[random.usize(..used.len())] + random.usize(..2);
                damaged[at] = [0, 0xff, random.u8(..)][random.usize(..3)];
            }
            root.write("dev/sr0", damaged);
            assert_eq!(node.get("instance-id"), SERVER1, "round {round}");
        }
    }
}

fn broken_documents() -> Vec<Vec<u8>> {
    let texts = ["", "{\"uuid\": \"CANARY", "[\"CANARY\"]", "\"CANARY\"", "null", PORTAL];
    let mut documents: Vec<Vec<u8>> = texts.map(Vec::from).into();
    documents.extend([vec![0xff; 64], vec![b'['; 100_000]]);
    documents
}

#[test]
fn a_broken_document_on_the_drive_fails_alone_and_is_not_quoted() {
    for document in broken_documents() {
        let files = Root::empty().file(&META_DATA[1..], document);
        let identity = beside_cloud_init(&fat_image("config-2", files.path()));
        assert_warns(&identity, &["config-drive", "meta_data.json"]);
        assert!(!identity.to_string().contains("CANARY"), "{identity:#}");
    }
}

#[test]
fn a_broken_cloud_init_file_fails_alone_and_is_not_quoted() {
    for document in broken_documents() {
        let root = nova_guest(json!({})).file(INSTANCE_DATA, document);
        let output = Nodemeta::offline(&root).run(&["show", "-o", "json", "--log", "trace"]);
        let identity = output.success().never_shows("CANARY").json();
        assert_eq!(identity["zone"], "zone-a");
        assert_warns(&identity, &["instance-data.json"]);
    }
}

#[test]
fn a_broken_state_file_fails_alone_and_is_replaced() {
    let service = Mock::start(nova_metadata("server1"));
    let root = Root::openstack(SERVER1);
    let node = Nodemeta::loopback(&root, &service.url());
    std::fs::create_dir(node.state_dir()).unwrap();
    for document in broken_documents() {
        std::fs::write(node.state_dir().join("state.json"), document).unwrap();
        assert_warns(&node.show(), &["state"]);
        node.run(&["write"]).success();
        assert_no_warnings(&node.show());
    }
}

fn beside_the_drive(service: &Mock) -> Value {
    let root = Root::openstack(SERVER3).drive(nova_drive("server3", "iso"));
    let waits = ["--timeout", FOREVER, "--live-wait", "1s"];
    let identity = Nodemeta::loopback(&root, &service.url()).with(&waits).show();
    assert_nova_view(&identity, "server3", "config-drive");
    identity
}

#[test]
fn a_broken_document_from_the_service_fails_alone_and_is_not_quoted() {
    for document in broken_documents() {
        let service = Mock::start(move |_| Reply::ok(document.clone()));
        let identity = beside_the_drive(&service);
        assert_warns(&identity, &["metadata-service"]);
        assert!(!identity.to_string().contains("CANARY"), "{identity:#}");
    }
}

#[test]
fn an_endless_reply_fails_alone_and_the_limit_is_stated() {
    let service = Mock::start(|_| Reply::endless());
    assert_warns(&beside_the_drive(&service), &["metadata-service", "iB"]);
}

#[test]
fn a_server_that_does_not_speak_http_fails_alone() {
    use std::io::Write;
    let service = Mock::start(|_| Reply::raw(|stream| stream.write_all(b"SSH-2.0-mock\r\n")));
    assert_warns(&beside_the_drive(&service), &["metadata-service"]);
}

#[test]
fn an_html_page_is_never_taken_for_a_leafs_value() {
    let page = |_: &Request, _| Reply::ok(PORTAL).header("Content-Type", "text/html");
    let service = Mock::start(nova_except("server1", INSTANCE_TYPE, page));
    let identity = Nodemeta::loopback(&Root::openstack(SERVER1), &service.url()).show();
    assert_fields(&identity, json!({"zone": "zone-a", "instanceType": null}));
}

#[test]
fn a_web_server_that_is_not_the_router_is_not_believed() {
    for body in [PORTAL, "OK", ""] {
        let server = Mock::start(move |_| Reply::ok(body));
        let root = Root::cloudstack(ID);
        let identity = Nodemeta::loopback(&root, &server.url()).with(&["--timeout", "2s"]).show();
        assert_fields(&identity, json!({"instanceId": ID, "name": null, "zone": null, "instanceType": null}));
        assert_warns(&identity, &["metadata-service"]);
    }
}

#[test]
fn fields_of_the_wrong_type_cost_only_themselves() {
    let root = nova_guest(json!({"name": ["x"], "meta": "x", "project_id": {}}));
    assert_fields(&Nodemeta::offline(&root).show(), json!({"zone": "zone-a", "name": null}));
}

#[test]
fn a_huge_file_fails_alone_and_the_limit_is_stated() {
    let root = nova_guest(json!({})).file(INSTANCE_DATA, "");
    let file = std::fs::File::create(root.join(INSTANCE_DATA)).unwrap();
    file.set_len(64 << 30).unwrap();
    let identity = Nodemeta::offline(&root).show();
    assert_eq!(identity["zone"], "zone-a");
    assert_warns(&identity, &["instance-data.json", "iB"]);
}

#[test]
fn an_unreadable_file_fails_alone() {
    let root = nova_guest(json!({}))
        .copy("cloud-init/openstack-24.4", "")
        .mode(INSTANCE_DATA, 0o000)
        .mode("sys/class/dmi/id/product_uuid", 0o000);
    let identity = Nodemeta::offline(&root).unprivileged().show();
    assert_fields(&identity, json!({"instanceId": ID, "zone": "zone-a"}));
    assert_warns(&identity, &["instance-data.json", "ermission denied"]);
}

#[test]
fn a_folder_in_place_of_a_file_fails_alone() {
    let root = nova_guest(json!({})).file(&format!("{INSTANCE_DATA}/inner"), "");
    assert_eq!(Nodemeta::offline(&root).get("zone"), "zone-a");
}

#[test]
fn a_dmi_uuid_that_is_none_is_no_id() {
    let blank = ["00000000-0000-0000-0000-000000000000", "FFFFFFFF-FFFF-FFFF-FFFF-FFFFFFFFFFFF"];
    for uuid in ["", "Not Settable", blank[0], blank[1]] {
        let root = nova_guest(json!({})).dmi("product_uuid", uuid);
        assert_fields(&Nodemeta::offline(&root).show(), json!({"instanceId": ID, "zone": "zone-a"}));
    }
}
