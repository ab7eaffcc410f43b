//! An id that only a file or generic firmware gives makes no provider ID once something contradicts it.

use serde_json::json;
use testkit::*;

use super::{node, written};
use crate::support::OTHER;

/// `with_id` makes a machine that has the cluster's config, and nothing else that names the cloud.
fn stays_without_one_until_the_api_has_the_vm<C: MockCloud>(with_id: impl Fn(Root, &str) -> Root, id: &str) {
    let api = CloudApi::<C>::start();
    let root = with_id(api.workstation(), id);
    let node = node(&root).with(&["--timeout", "20s"]);
    let provider_id = |more: &[&str]| {
        node.run(&[&["write"], more].concat()).success();
        assert_eq!(node.output_file("kubelet.env").contains("--provider-id"), written(&node)["providerId"].is_string());
        written(&node)["providerId"].take()
    };
    // Though nothing else calls for the API.
    node.run(&["get", "provider-id", "--zone", "a", "--instance-type", "b"]).fails(3).says("api contradicts");
    assert_eq!(provider_id(&[]), json!(null));
    assert_eq!(provider_id(&["--api", "never"]), json!(null));
    assert_warns(&written(&node), &[id, "state contradicts"]);

    api.cloud().add(id, "late");
    let expected = json!(format!("{}://{id}", C::NAME));
    assert_eq!(provider_id(&[]), expected);
    assert_eq!(provider_id(&["--api", "never"]), expected);
}

#[test]
fn a_machine_that_the_api_does_not_have_gets_no_provider_id() {
    let under = |vendor| move |root: Root, id: &str| root.dmi("sys_vendor", vendor).dmi("product_uuid", id);
    stays_without_one_until_the_api_has_the_vm::<Proxmox>(under("QEMU"), OTHER);
    stays_without_one_until_the_api_has_the_vm::<Ovirt>(under("Red Hat"), OTHER);
    stays_without_one_until_the_api_has_the_vm::<QingCloud>(
        |root, id| root.file("etc/qingcloud/instance-id", id),
        "i-template",
    );
}

#[test]
fn a_broken_cloud_config_does_not_let_an_unconfirmed_id_through() {
    let root = QingCloud::guest().cloud_conf("[Global\n");
    Nodemeta::offline(&root).run(&["get", "provider-id"]).fails(2);
}

#[test]
fn labels_does_not_save_what_its_own_credentials_contradict() {
    let api = CloudApi::<Proxmox>::start();
    let root = api.workstation().dmi("sys_vendor", "QEMU").dmi("product_uuid", OTHER);
    let node = node(&root).with(&["--timeout", "20s"]);
    node.run(&["labels"]);
    assert_eq!(node.run(&["get", "provider-id", "--api", "never"]).success().stdout, format!("proxmox://{OTHER}\n"));
}

#[test]
fn firmware_that_names_the_cloud_needs_no_confirmation() {
    let api = CloudApi::<Proxmox>::start();
    assert_eq!(node(&api.guest().dmi("product_uuid", OTHER)).get("provider-id"), format!("proxmox://{OTHER}"));
}

#[test]
fn a_qingcloud_host_that_is_named_after_another_instance_gets_no_provider_id() {
    for (name, expected) in [
        ("i-clone001.example.org", None),
        (QingCloud::ID, Some("qingcloud://i-abcd1234")),
        ("worker-1", Some("qingcloud://i-abcd1234")),
    ] {
        let identity = Nodemeta::offline(&QingCloud::guest().file("etc/hostname", name)).show();
        assert_eq!(identity["providerId"].as_str(), expected, "{name}");
    }
}
