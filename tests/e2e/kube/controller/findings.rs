//! Every Node that is not right has a finding, and no other has one.

use serde_json::json;
use testkit::*;

use super::operator::{Audit, IDS_ONLY, metric, wait_for_metric};
use super::{EAGER, Scene, listings, openstack};
use crate::kube::{REGION, TYPE};

#[test]
fn a_node_that_is_not_ready_has_a_finding_with_the_clouds_word() {
    let (scene, api) = Scene::on::<OpenStack>("words");
    let cases = [
        ("ERROR", "instance-other", "openstack server reboot --hard "),
        ("SUSPENDED", "instance-other", "openstack server resume "),
        ("PAUSED", "instance-other", "openstack server unpause "),
        ("SHELVED_OFFLOADED", "instance-stopped", "openstack server unshelve "),
        ("ACTIVE", "kubelet-silent", "a dead hypervisor"),
    ];
    let nodes = Vec::from_iter(cases.iter().enumerate().map(|(number, (status, ..))| {
        api.cloud().add(&OpenStack::other_id(number), "other");
        api.cloud().0.servers[number + 1]["status"] = json!(status);
        scene.node(&number.to_string(), &openstack(&OpenStack::other_id(number)), "Unknown")
    }));
    let audit = scene.audit_ids();
    for (node, (status, kind, remedy)) in nodes.iter().zip(cases) {
        assert_eq!(audit.kinds(node.0), [kind]);
        assert_fields(audit.node(node.0), json!({"cloudStatus": status, "ready": "Unknown"}));
        assert_eq!(audit.finding(node.0, kind)["cloud"], status);
        assert!(audit.remedy(node.0, kind).contains(remedy), "{}", audit.remedy(node.0, kind));
    }
    assert_fields(&audit.0, json!({"schemaVersion": 1, "cloud": "openstack", "region": "RegionOne"}));
    assert!(audit.0["time"].as_str().is_some_and(|time| time.len() == 20 && time.ends_with('Z')), "{}", audit.0);

    let wide = scene.nodemeta.run(&[&["audit", "-o", "wide"], &IDS_ONLY[..]].concat()).exits(5).stdout;
    let (id, host) = (OpenStack::other_id(2), api.cloud().0.servers[0]["hostId"].as_str().unwrap().to_owned());
    let has_row = |row: [&str; 6]| wide.lines().any(|line| line.split_whitespace().eq(row));
    assert!(has_row(["NODE", "READY", "INSTANCE", "STATUS", "ID", "HOST"]), "{wide}");
    assert!(has_row([nodes[2].0, "Unknown", "other", "PAUSED", &id, &host]), "{wide}");
}

#[test]
fn a_skipped_finding_is_not_reported_and_its_action_is_still_taken() {
    let (scene, _api) = Scene::on_openstack("skipped");
    let (off, silent) =
        (scene.node("off", &openstack(SERVER3), "Unknown"), scene.node("silent", &openstack(SERVER1), "Unknown"));
    let skipping = |command, kinds| [command, "--publish", "provider-id", "--skip-finding", kinds];
    scene.nodemeta.run(&skipping("audit", "instance-stopped")).exits(5).never_shows("instance-stopped");
    scene.nodemeta.run(&skipping("audit", "instance-stopped,kubelet-silent")).success();
    for command in ["audit", "controller"] {
        scene.nodemeta.run(&skipping(command, "instance-stoped")).fails(2).says("did you mean instance-stopped?");
    }

    let flags = ["--lifecycle", "taint", "--listen", "127.0.0.1:0"];
    let controller = scene.controller(&[&skipping("", "instance-stopped")[1..], &flags].concat());
    off.wait(&controller, "the taint's Event", |node| node.events("NodeShutdown").len() == 1);
    silent.wait(&controller, "the other finding", |node| node.events("NodeDiffers").len() == 1);
    off.wait_until_reconciled(&controller);
    assert_eq!(metric(&controller, r#"findings{kind="instance-stopped"}"#), Some(0));
    assert_eq!(off.events("NodeDiffers"), [""; 0]);
}

#[test]
fn audit_says_when_it_has_compared_nothing() {
    let (scene, _api) = Scene::on_openstack("nothing");
    scene.nodemeta.run(&["audit"]).success().says(r#"no Node matches "test=nothing""#);

    let node = scene.node("a", "", "True");
    node.set_status(json!({"nodeInfo": {"systemUUID": ID}}));
    scene.nodemeta.run(&["audit"]).exits(1).says("these credentials see the VM of no Node");
}

#[test]
fn a_node_that_is_labelled_with_another_region_is_foreign() {
    let (scene, _api) = Scene::on_openstack("regions");
    let [here, there] = [("here", 1, "RegionOne"), ("there", 2, "RegionTwo")].map(|(name, number, region)| {
        let node = scene.node(name, &openstack(&OpenStack::other_id(number)), "Unknown");
        node.set_label(REGION, Some(region));
        node
    });
    let audit = scene.audit_ids();
    assert_eq!(audit.kinds(here.0), ["instance-unseen"]);
    assert_fields(audit.node(there.0), json!({"instance": "foreign", "findings": []}));

    let controller = scene.controller(&[&EAGER[..], &["--initialize-node", "--listen", "127.0.0.1:0"]].concat());
    wait_for_metric(&controller, r#"withheld{reason="no-proof"}"#, 1);
    listings(&controller, 2);
    assert_eq!((there.writes().len(), there.events("NodeDiffers").len()), (0, 0));
}

#[test]
fn the_type_that_cloudstacks_router_gave_the_agent_is_no_finding() {
    let (scene, api) = Scene::on::<CloudStack>("offering");
    api.cloud().offerings[0]["displaytext"] = json!("2 vCPU, 4 GB");
    let recorded = cloudstack_router("isolated");
    let router = Mock::start(move |request| {
        if request.path.ends_with("service-offering") { Reply::ok("2 vCPU, 4 GB") } else { recorded(request) }
    });
    let labels = Nodemeta::loopback(&CloudStack::guest(), &router.url()).show()["labels"].take();
    assert!(labels[TYPE].as_str().unwrap().starts_with("2-vCPU"), "{labels}");
    let node = scene.node("a", &format!("cloudstack:///{ID}"), "True");
    node.patch(json!({"metadata": {"labels": labels}}));
    node.set_status(json!({"addresses": [{"type": "InternalIP", "address": "192.0.2.10"}]}));
    assert_eq!(Audit::of(&scene.nodemeta, &[]).kinds(node.0), [""; 0]);
}
