//! The ways in which cloud controllers have deleted live Nodes, and the faults that could. No Node is touched.

use serde_json::json;
use testkit::*;

use super::manual::shown;
use super::{EAGER, OUT_OF_SERVICE, Scene, assert_untouched, condition, listings, openstack};
use crate::kube::cluster::Node;

const NO_PROOF: &str = "nothing proves that it was deleted";

#[track_caller]
fn survives(scene: &Scene, nodes: &[Node], cause: &str) {
    let controller = scene.controller(&EAGER);
    controller.wait_for_log(cause);
    assert_untouched(&controller, nodes);
}

/// Six Nodes on CloudStack, whose instances a controller has seen. The first stays Ready.
fn seen_on_cloudstack(name: &'static str) -> (Scene, CloudApi<CloudStack>, Vec<Node>, Running) {
    let (scene, api) = Scene::on::<CloudStack>(name);
    (1..6).for_each(|n| api.cloud().add(&CloudStack::other_id(n), "other"));
    let id = |n| if n == 0 { ID.to_owned() } else { CloudStack::other_id(n) };
    let nodes: Vec<_> =
        (0..6).map(|n| scene.node(&n.to_string(), &format!("cloudstack:///{}", id(n)), "True")).collect();
    let controller = scene.controller(&EAGER);
    for node in &nodes {
        node.wait(&controller, "the record", |node| {
            node.get()["metadata"]["annotations"]["nodemeta/seen-by"].is_string()
        });
    }
    (scene, api, nodes, controller)
}

#[test]
fn credentials_that_see_no_vm() {
    let (_scene, api, nodes, controller) = seen_on_cloudstack("blind");
    api.cloud().machines.clear();
    nodes[1].set_status(condition("Unknown"));
    controller.wait_for_log("see no Ready Node's instance");
    assert_untouched(&controller, &nodes);
}

#[test]
fn credentials_that_lose_sight_of_most_vms() {
    let (_scene, api, nodes, controller) = seen_on_cloudstack("half");
    nodes[2..].iter().for_each(|node| node.set_status(condition("Unknown")));
    api.cloud().machines.truncate(2);
    controller.wait_for_log("too many instances are not found");
    assert_untouched(&controller, &nodes);
}

#[test]
fn credentials_that_lose_sight_of_some_vms_between_two_listings() {
    let (scene, api, nodes, controller) = seen_on_cloudstack("between");
    controller.stop().success();
    let controller = scene.controller(&EAGER[..6]);
    listings(&controller, 1);
    api.cloud().machines.truncate(2);
    nodes[2].set_status(condition("Unknown"));
    controller.wait_for_log("have lost sight of one");
    assert!(nodes[2].exists());
}

#[test]
fn a_token_that_may_not_see_a_joining_vm() {
    let (scene, _api) = Scene::on::<Ovirt>("rights");
    let seen = scene.node("seen", &format!("ovirt://{ID}"), "True");
    survives(&scene, &[seen, scene.node("hidden", &format!("ovirt://{}", Ovirt::other_id(1)), "Unknown")], NO_PROOF);
}

#[test]
fn a_vm_in_a_zone_that_is_not_asked() {
    let (scene, _api) = Scene::on::<QingCloud>("zone");
    let seen = scene.node("seen", "qingcloud://i-abcd1234", "True");
    survives(&scene, &[seen, scene.node("far", "qingcloud://i-other001", "Unknown")], NO_PROOF);
}

#[test]
fn another_regions_node() {
    let (scene, api) = Scene::on_openstack("region");
    api.cloud().deleted.push(ID.into());
    survives(&scene, &[scene.node("a", &format!("openstack://RegionTwo/{ID}"), "Unknown")], "names region RegionTwo");
}

#[test]
fn a_refused_login_during_a_gap_in_the_heartbeat() {
    let (scene, api) = Scene::on_openstack("login");
    let node = scene.node("a", &openstack(SERVER1), "True");
    let controller = scene.controller(&EAGER);
    listings(&controller, 1);
    api.cloud().password = "changed".into();
    api.cloud().tokens.clear();
    node.set_status(condition("Unknown"));
    controller.wait_for_log("cannot list the instances");
    assert_untouched(&controller, &[node]);

    // The Secret is corrected.
    scene.root.write("etc/kubernetes/cloud.conf", api.cloud_conf() + "password = changed\n");
    controller.wait_for_log("listing the instances works again");
    controller.stop().success().never_shows("CANARY");
}

#[test]
fn each_mistake_in_a_rotation_and_each_recovery_is_logged() {
    let (scene, api) = Scene::on_openstack("rotation");
    let controller = scene.controller(&[]);
    listings(&controller, 1);
    let replace = |more: &str, message| {
        scene.root.write("etc/kubernetes/cloud.conf", api.cloud_conf() + more);
        controller.wait_for_log(message);
    };
    replace("[Global\n", "the cloud's credentials stay as they were");
    replace("", "are again those that are in use");
    replace("password = wrong\n", "cannot list the instances");
    assert!(!controller.stderr().contains("accepts"));
    api.cloud().password = "changed".into();
    replace("password = changed\n", "the old ones are no longer used");
    for line in shown("rotation").concat().trim().lines() {
        assert!(controller.stderr().contains(line.trim()), "{line}");
    }
}

#[test]
fn network_errors() {
    let (scene, api) = Scene::on_openstack("network");
    api.nova.set_handler(|_| Reply::reset());
    let node = scene.node("a", &openstack(SERVER1), "Unknown");
    let controller = scene.controller(&[&EAGER[..], &["--timeout", "200ms"]].concat());
    controller.wait_for_log("the cloud gives no usable answer");
    assert_untouched(&controller, &[node]);
}

#[test]
fn native_hosts_and_another_clouds_vms() {
    let (scene, _api) = Scene::on_openstack("hybrid");
    let (metal, edge) = (scene.node("metal", "", "Unknown"), scene.node("edge", "hcloud://123", "Unknown"));
    metal.set_status(json!({"nodeInfo": {"systemUUID": ID}}));
    survives(&scene, &[metal, edge], "Node hybrid-edge: reconciled");
}

#[test]
fn a_renamed_etcd_host_without_a_provider_id() {
    let (scene, _api) = Scene::on_openstack("renamed");
    let node = scene.node("a", "", "Unknown");
    node.set_label("node-role.kubernetes.io/etcd", Some("true"));
    node.set_status(json!({"nodeInfo": {"systemUUID": SERVER1}}));
    survives(&scene, &[node], "provider-id-missing");
}

#[test]
fn dots_in_the_vms_name_that_are_hyphens_in_the_nodes() {
    let (scene, api) = Scene::on_openstack("dots");
    api.cloud().servers[0]["name"] = json!("dots.v1.2");
    // The stopped server has the Node's name.
    api.cloud().servers[2]["name"] = json!("dots-v1-2");
    survives(&scene, &[scene.node("v1-2", "", "Unknown")], "Node dots-v1-2: reconciled");
}

#[test]
fn a_new_vm_that_the_api_does_not_show_yet() {
    let (scene, _api) = Scene::on_openstack("early");
    let seen = scene.node("seen", &openstack(SERVER1), "True");
    survives(&scene, &[seen, scene.node("new", &openstack(ID), "Unknown")], NO_PROOF);
}

#[test]
fn a_node_that_a_new_vm_has_taken_over_or_made_anew() {
    let (scene, api) = Scene::on_openstack("again");
    let (taken, anew) = (scene.node("taken", &openstack(ID), "Unknown"), scene.node("anew", &openstack(ID), "False"));
    taken.set_status(json!({"nodeInfo": {"systemUUID": SERVER1}}));
    api.cloud().deleted.push(ID.into());
    let controller = scene.controller(&EAGER);
    controller.wait_for_log("its systemUUID names a live instance");
    controller.wait_for_log("its kubelet may still report");
    anew.delete();
    assert_untouched(&controller, &[taken, scene.node("anew", &openstack(SERVER2), "Unknown")]);
}

#[test]
fn vms_in_odd_states_that_a_cut_listing_leaves_out() {
    let (scene, api) = Scene::on_openstack("states");
    for (server, status) in api.cloud().servers.iter_mut().zip(["ERROR", "SUSPENDED", "PAUSED"]) {
        server["status"] = json!(status);
    }
    let real = api.nova_handler();
    api.nova.set_handler(move |it| {
        if it.path.ends_with("detail") { Reply::json(200, &json!({"servers": []})) } else { real(it) }
    });
    survives(
        &scene,
        &[SERVER1, SERVER2, SERVER3].map(|id| scene.node(id, &openstack(id), "Unknown")),
        r#"instance-other, in the cloud "PAUSED""#,
    );
}

#[test]
fn a_stopped_or_shelved_vm_keeps_its_node() {
    let (scene, api) = Scene::on_openstack("off");
    api.cloud().servers[0]["status"] = json!("SHELVED_OFFLOADED");
    let nodes = [SERVER1, SERVER3].map(|id| scene.node(id, &openstack(id), "Unknown"));
    assert!(scene.nodemeta.run(&["audit"]).exits(5).stdout.contains("in 2 Nodes, 2 stopped"));
    let controller = scene.controller(&EAGER);
    nodes.iter().for_each(|node| node.wait(&controller, "the eviction", |node| node.has_taint(OUT_OF_SERVICE)));
    listings(&controller, 8);
    assert!(nodes.iter().all(|node| node.exists()));
}

#[test]
fn cluster_apis_new_nodes_on_cloudstack() {
    let (scene, api) = Scene::on::<CloudStack>("capi");
    api.cloud().machines[0]["state"] = json!("Starting");
    let starting = scene.node("starting", &format!("cloudstack:///{ID}"), "False");
    let unlisted = scene.node("unlisted", &format!("cloudstack:///{}", CloudStack::other_id(1)), "False");
    survives(&scene, &[starting, unlisted], NO_PROOF);
}

#[test]
fn a_proxy_that_answers_404_or_a_history_that_is_not_the_servers() {
    let (scene, api) = Scene::on_openstack("proxy");
    let real = api.nova_handler();
    api.nova.set_handler(move |request| match request.path.as_str() {
        path if path.contains(SERVER1) => Reply::new(404, "<html>Not Found</html>"),
        path if path.ends_with("actions") => {
            Reply::json(200, &json!({"instanceActions": [{"action": "delete", "instance_uuid": SERVER2}]}))
        }
        _ => real(request),
    });
    api.cloud().servers.remove(0);
    let nodes = [SERVER1, ID].map(|id| scene.node(id, &openstack(id), "Unknown"));
    survives(&scene, &nodes, "the cloud gives no usable answer");
}
