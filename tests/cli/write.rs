//! `write`: the files, and that they are replaced whole or not at all.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use serde_json::{Value, json};
use testkit::*;

use crate::support::*;

const FILES: [&str; 2] = ["identity.json", "kubelet.env"];

/// The assignments of an environment file, unquoted.
pub fn variables(env: &str) -> BTreeMap<&str, &str> {
    let lines = env.lines().filter(|line| !line.starts_with('#'));
    lines
        .map(|line| line.split_once('=').unwrap())
        .map(|(name, value)| (name, value.trim_matches(['"', '\''])))
        .collect()
}

#[test]
fn the_files_hold_the_identity_and_the_kubelets_flags() {
    let root = nova_guest(json!({}));
    let node = Nodemeta::offline(&root).with(&["--publish", "labels,provider-id"]);
    assert_eq!(node.run(&["write"]).success().stdout, "");
    let identity: Value = serde_json::from_str(&node.output_file("identity.json")).unwrap();
    assert_eq!(identity, node.show());

    let env = node.output_file("kubelet.env");
    let env = variables(&env);
    let labels = "nodemeta/cloud=openstack,topology.kubernetes.io/zone=zone-a";
    let provider_id = format!("openstack:///{ID}");
    assert_eq!(env["NODEMETA_KUBELET_ARGS"], format!("--node-labels={labels} --provider-id={provider_id}"));
    assert_eq!(env["NODEMETA_KUBELET_LABELS"], labels);
    assert_eq!(env["NODEMETA_KUBELET_PROVIDER_ID"], provider_id);
}

#[test]
fn publish_limits_what_reaches_the_kubelet_but_not_the_identity() {
    let root = nova_guest(json!({}));
    let node = Nodemeta::offline(&root);
    node.run(&["write", "--publish", "provider-id"]).success();
    let env = node.output_file("kubelet.env");
    assert_eq!(variables(&env)["NODEMETA_KUBELET_ARGS"], format!("--provider-id=openstack:///{ID}"));
    assert!(!env.contains("zone-a") && node.output_file("identity.json").contains("zone-a"));
}

#[test]
fn files_whose_content_is_unchanged_are_not_touched() {
    let root = nova_guest(json!({}));
    let node = Nodemeta::offline(&root);
    let stamps = || {
        node.run(&["write"]).success();
        let files = FILES.map(|name| fs::metadata(node.output_dir().join(name)).unwrap());
        files.map(|file| (file.ino(), file.modified().unwrap()))
    };
    assert_eq!(stamps(), stamps());
}

#[test]
fn a_reader_of_the_old_file_never_sees_it_change() {
    let root = nova_guest(json!({}));
    let node = Nodemeta::offline(&root);
    node.run(&["write"]).success();
    let before = files_in(&node.output_dir());
    let readers = FILES.map(|name| (name, fs::File::open(node.output_dir().join(name)).unwrap()));

    node.run(&["write", "--zone", "moved"]).success();
    for (name, mut reader) in readers {
        let mut text = String::new();
        reader.read_to_string(&mut text).unwrap();
        assert_eq!(text, before[name]);
        assert!(node.output_file(name).contains("moved"));
    }
    assert!(files_in(&node.output_dir()).keys().eq(before.keys()), "a temporary file was left");
}

#[test]
fn writers_side_by_side_leave_whole_files() {
    let root = nova_guest(json!({}));
    let node = Nodemeta::offline(&root);
    let writers: Vec<_> = (0..8).map(|n| node.spawn(&["write", "--zone", &format!("zone-{n}")])).collect();
    for writer in writers {
        writer.wait().success();
    }
    let identity: Value = serde_json::from_str(&node.output_file("identity.json")).unwrap();
    assert_eq!(identity["instanceId"], ID);
}

#[test]
fn a_failed_run_leaves_earlier_files_intact() {
    let service = Mock::start(nova_metadata("server1"));
    let root = Root::empty().dmi("product_name", "OpenStack Nova");
    let node = Nodemeta::loopback(&root, &service.url());
    node.run(&["write"]).success();
    let saved = || (files_in(&node.output_dir()), files_in(&node.state_dir()));
    let before = saved();

    service.set_handler(|_| Reply::status(503));
    node.run(&["write", "--timeout", "1s"]).fails(1);
    node.run(&["write", "--timeout", "soon"]).fails(2);
    root.remove("sys");
    node.run(&["write"]).fails(4);
    assert_eq!(saved(), before);
}

#[test]
fn the_files_can_be_read_by_anyone() {
    let root = nova_guest(json!({}));
    let node = Nodemeta::offline(&root);
    node.run(&["write"]).success();
    for name in FILES {
        let mode = fs::metadata(node.output_dir().join(name)).unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o644, "{name}");
    }
}

#[test]
fn an_output_folder_that_cannot_be_made_is_exit_1_and_is_named() {
    let root = nova_guest(json!({})).file("a-file", "");
    let output = Nodemeta::offline(&root).run(&["write", "--output-dir", &root.arg("a-file/out")]);
    output.fails(1).says("a-file/out");
}

#[test]
fn a_state_folder_that_cannot_be_made_does_not_cost_the_kubelet_its_flags() {
    let service = Mock::start(nova_metadata("server1"));
    let root = Root::openstack(SERVER1).file("a-file", "");
    let node = Nodemeta::loopback(&root, &service.url());
    node.run(&["write", "--state-dir", &root.arg("a-file/state")]).success().says("a-file/state");
    assert!(node.output_file("kubelet.env").contains("zone-a"));
}

#[test]
fn no_secret_of_the_drive_or_the_service_is_written() {
    let service = Mock::start(nova_metadata("server2"));
    let root = Root::openstack(SERVER2).drive(nova_drive("server2", "iso"));
    let node = Nodemeta::loopback(&root, &service.url()).with(&["--live-wait", FOREVER]);
    node.run(&["write", "--log", "trace"]).success().never_shows("fake-");
    for (name, text) in files_in(&node.path("")) {
        for secret in ["fake-", "random_seed", "role"] {
            assert!(!text.contains(secret), "{secret} in {name}");
        }
    }
}
