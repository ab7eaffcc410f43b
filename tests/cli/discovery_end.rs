//! When discovery waits, retries and gives up. A wait that must not happen is set to an hour.

use std::time::Duration;

use serde_json::json;
use testkit::*;

use crate::support::*;

fn with_stale_drive() -> Root {
    Root::openstack(SERVER3).drive(nova_drive("server3", "iso"))
}

fn patient(root: &Root, service: &Mock) -> Nodemeta {
    Nodemeta::loopback(root, &service.url()).with(&["--timeout", FOREVER])
}

#[test]
fn the_run_ends_as_soon_as_all_sources_have() {
    let service = Mock::start(nova_metadata("server3"));
    let root = with_stale_drive();
    let node = patient(&root, &service).with(&["--live-wait", FOREVER]);
    assert_eq!(node.get("instance-type"), "m1.large");
}

#[test]
fn a_service_that_starts_late_is_waited_for_although_dmi_gave_the_id() {
    let nova = nova_metadata("server1");
    let service = Mock::closed(move |request| match request.attempt {
        0 => Reply::status(503),
        _ => nova(request),
    });
    let root = Root::openstack(SERVER1);
    // Overrides do not describe the instance either.
    let node = patient(&root, &service).with(&["--zone", "mine", "--live-wait", "100ms"]);
    let mut running = node.spawn(&["get", "name"]);
    std::thread::sleep(Duration::from_secs(1));
    assert!(running.is_running(), "{}", running.stderr());
    service.open();
    assert_eq!(running.wait().success().line(), "worker-1");
}

#[test]
fn resets_and_cut_replies_are_retried() {
    let service = Mock::start(nova_except("server1", META_DATA, |request, reply| match request.attempt {
        0 => Reply::reset(),
        1 => reply.cut(20),
        _ => reply,
    }));
    assert_eq!(patient(&Root::openstack(SERVER1), &service).get("zone"), "zone-a");
}

#[test]
fn a_router_that_has_not_heard_of_the_vm_yet_is_asked_again() {
    let router = cloudstack_router("isolated");
    let service = Mock::start(move |request| match request.attempt {
        0 => Reply::status(404),
        _ => router(request),
    });
    assert_eq!(patient(&Root::cloudstack(ID), &service).get("zone"), "Zone A");
}

#[test]
fn a_brief_failure_of_the_service_does_not_let_a_stale_drive_win() {
    let nova = nova_metadata("server3");
    let service = Mock::start(move |request| if request.attempt == 0 { Reply::status(503) } else { nova(request) });
    let root = with_stale_drive();
    assert_eq!(labels(&patient(&root, &service).with(&["--live-wait", FOREVER]))[TYPE_LABEL], "m1.large");
}

#[test]
fn what_labels_once_printed_beats_a_stale_drive_while_the_service_is_silent() {
    let (root, service) = (with_stale_drive(), Mock::start(nova_metadata("server3")));
    let node = patient(&root, &service);
    node.run(&["labels", "--dry-run", "--live-wait", FOREVER]).success();
    assert!(!node.state_dir().exists());
    let live = node.run(&["labels", "--live-wait", FOREVER]).success().stdout;
    service.set_handler(|_| Reply::hang());
    assert!(live.contains("m1.large"), "{live}");
    assert_eq!(node.run(&["labels", "--live-wait", "200ms"]).success().stdout, live);
}

#[test]
fn once_the_answer_is_enough_a_silent_source_gets_only_live_wait() {
    let service = Mock::start(|_| Reply::hang());
    let root = with_stale_drive();
    let identity = patient(&root, &service).with(&["--live-wait", "200ms"]).show();
    assert_eq!(identity["instanceType"], "m1.small");
    assert_warns(&identity, &["metadata-service"]);
}

#[test]
fn a_source_that_has_begun_to_answer_may_finish() {
    let slow = |_: &Request, reply: Reply| reply.delayed(Duration::from_secs(5));
    let service = Mock::start(nova_except("server3", META_DATA, slow));
    let root = with_stale_drive();
    let node = patient(&root, &service).with(&["--live-wait", "3s"]);
    assert_eq!(node.get("name"), "worker-10");
}

#[test]
fn a_required_field_keeps_the_retries_going_although_a_snapshot_is_there() {
    let nova = nova_metadata("server2");
    let service = Mock::start(move |request| match request.attempt {
        0 | 1 => Reply::status(503),
        _ => nova(request),
    });
    let root = nova_guest(json!({"uuid": SERVER2})).dmi("product_uuid", SERVER2);
    let node = patient(&root, &service).with(&["--require", "instance-id,instance-type"]);
    assert_eq!(node.get("instance-type"), "Big Memory (8 GB)");
}

#[test]
fn a_side_leaf_that_fails_once_is_asked_again() {
    let service = Mock::start(nova_except("server1", INSTANCE_TYPE, |request, reply| match request.attempt {
        0 => Reply::status(503),
        _ => reply,
    }));
    let root = Root::openstack(SERVER1);
    let node = patient(&root, &service).with(&["--live-wait", "30s"]);
    assert_eq!(node.get("instance-type"), "m1.large");
}

#[test]
fn a_side_leaf_that_keeps_failing_costs_only_its_own_field() {
    let service = Mock::start(nova_except("server1", INSTANCE_TYPE, |_, _| Reply::status(500)));
    let root = Root::openstack(SERVER1);
    let identity = patient(&root, &service).with(&["--live-wait", "500ms"]).show();
    assert_fields(&identity, json!({"zone": "zone-a", "instanceType": null}));
    assert_warns(&identity, &["instance-type", "500"]);
}

#[test]
fn a_cloud_without_the_ec2_tree_is_not_waited_for() {
    let nova = nova_metadata("server1");
    let service = Mock::start(move |request| match request.path.starts_with("/latest") {
        true => Reply::status(404),
        false => nova(request),
    });
    let root = Root::openstack(SERVER1);
    let identity = patient(&root, &service).with(&["--live-wait", FOREVER]).show();
    assert_fields(&identity, json!({"zone": "zone-a", "instanceType": null}));
}

#[test]
fn at_the_timeout_a_missing_required_field_fails_with_each_sources_reason() {
    let service = Mock::start(|_| Reply::status(503));
    let root = Root::empty().dmi("product_name", "OpenStack Nova");
    let node = Nodemeta::loopback(&root, &service.url());
    let output = node.run(&["show", "--timeout", "3s"]).fails(1).says("instance-id");
    output.says("metadata-service").says("503").says("config-drive").says("cloud-init").says("dmi");
}

#[test]
fn at_the_timeout_anything_less_is_a_warning() {
    for fault in [Reply::hang, Reply::reset] {
        let service = Mock::start(move |_| fault());
        let root = Root::openstack(ID);
        let node = Nodemeta::loopback(&root, &service.url()).with(&["--timeout", "3s"]);
        let identity = node.show();
        assert_fields(&identity, json!({"instanceId": ID, "zone": null}));
        assert_warns(&identity, &["metadata-service"]);
    }
}

#[test]
fn a_reply_that_drips_for_ever_does_not_outlast_the_timeout() {
    let drip = |_: &Request, reply: Reply| reply.dripped(Duration::from_secs(3600));
    let service = Mock::start(nova_except("server3", META_DATA, drip));
    let root = with_stale_drive();
    let node = Nodemeta::loopback(&root, &service.url()).with(&["--timeout", "3s"]);
    assert_eq!(node.get("name"), "spare");
}

#[test]
fn offline_nothing_is_sent_and_nothing_is_waited_for() {
    let service = Mock::start(nova_metadata("server1"));
    let root = Root::openstack(SERVER1);
    let node = patient(&root, &service).with(&["--offline"]);
    assert_eq!(node.get("instance-id"), SERVER1);
    node.run(&["show", "--require", "zone"]).fails(1).says("zone");
    assert_eq!(service.connections(), 0);
}
