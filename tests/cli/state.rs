//! What is kept from one discovery to the next, and what must not be.

use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};
use testkit::*;

use crate::support::*;

const PUBLIC_IPV4: &str = "/latest/meta-data/public-ipv4";

fn written_identity(node: &Nodemeta) -> Value {
    let text = std::fs::read_to_string(node.output_dir().join("identity.json")).unwrap_or_default();
    serde_json::from_str(&text).unwrap_or_default()
}

#[test]
fn nothing_of_an_answer_about_another_vm_survives() {
    let (root, service) = (Root::openstack(SERVER1), Mock::start(nova_metadata("server2")));
    let node = Nodemeta::loopback(&root, &service.url());
    let agent = node.spawn(&["run", "--timeout", "1s", "--refresh", "1s"]);
    agent.wait_for_log("was dropped");
    let asked = service.requests().len();
    agent.wait_until("refreshes", || service.requests().len() >= asked + 6);
    service.set_handler(nova_metadata("server1"));
    agent.wait_until("the state", || node.state_dir().join("state.json").exists());
    let state = std::fs::read_to_string(node.state_dir().join("state.json")).unwrap();
    assert!(state.contains("192.0.2.10") && !state.contains("198.51.100.20"), "{state}");
}

#[test]
fn external_addresses_hold_still_while_the_sources_take_turns_and_follow_a_real_move() {
    let (first, second, third) = ("203.0.113.20", "203.0.113.21", "203.0.113.22");
    let api = OpenStackApi::start();
    let root = Root::openstack(SERVER2).cloud_conf(&api.cloud_conf());
    let service = Mock::start(|_| Reply::status(404));
    let write = |node: &Nodemeta, service_is_up: bool, floating: &[&'static str]| {
        let ports = floating.iter().map(|ip| json!({"addr": ip, "version": 4, "OS-EXT-IPS:type": "floating"}));
        let fixed = json!({"addr": "192.0.2.20", "version": 4, "OS-EXT-IPS:type": "fixed"});
        api.cloud().servers[1]["addresses"] = json!({"private": Vec::from_iter(ports.chain([fixed]))});
        let named = floating.first().copied().unwrap_or_default();
        match service_is_up {
            true => service.set_handler(nova_except("server2", PUBLIC_IPV4, move |_, _| Reply::ok(named))),
            false => service.set_handler(|_| Reply::status(503)),
        }
        node.run(&["write", "--timeout", "10s"]).success();
        addresses(&written_identity(node), "ExternalIP").join(" ")
    };
    for starts_with_service in [true, false] {
        let node = Nodemeta::loopback(&root, &service.url());
        let at_first = write(&node, starts_with_service, &[first, second]);
        for service_is_up in [!starts_with_service, starts_with_service, !starts_with_service] {
            assert_eq!(write(&node, service_is_up, &[first, second]), at_first);
        }
        assert_eq!(write(&node, true, &[first]), first);
        assert_eq!(write(&node, false, &[third]), third);
        assert_eq!(write(&node, true, &[]), "");
    }
}

/// A node whose `output-dir` holds the files of server 1, for k3s.
fn with_the_templates_files(root: &Root) -> Nodemeta {
    root.write("sys/class/dmi/id/product_uuid", SERVER1);
    let node = Nodemeta::without_metadata(root).with(&["--target", "k3s", "--timeout", "200ms"]);
    node.run(&["write"]).success();
    assert!(node.output_file("k3s.yaml").contains(SERVER1));
    node
}

#[test]
fn a_failed_run_removes_another_instances_files_and_leaves_its_own() {
    for (command, fault) in [("write", "require"), ("run", "require"), ("write", "config"), ("run", "config")] {
        for id in [SERVER1, OTHER] {
            let root = Root::openstack(SERVER1);
            let (node, systemd) = Systemd::supervise(with_the_templates_files(&root));
            let before = files_in(&node.output_dir());
            root.write("sys/class/dmi/id/product_uuid", id);
            match fault {
                "require" => root.write("etc/nodemeta/nodemeta.conf", "require = zone\n"),
                _ => root.write("etc/kubernetes/cloud.conf", "[Global\n"),
            }
            let running = node.spawn(&[command]);
            match command {
                "run" => drop(systemd.until("READY=1")),
                _ => assert_ne!(running.wait().code, Some(0)),
            }
            let mut after = files_in(&node.output_dir());
            after.remove("files.lock");
            if id == SERVER1 {
                assert_eq!(after, before, "{command}, {fault}");
            } else if fault == "config" {
                assert!(after.values().all(|text| text.contains(OTHER) && !text.contains(SERVER1)), "{after:?}");
            } else {
                assert_eq!(Vec::from_iter(after.keys()), ["k3s.yaml"], "{command}, {fault}");
                assert!(!after["k3s.yaml"].contains(SERVER1));
            }
        }
    }
}

#[test]
fn an_id_that_cloud_init_was_told_not_to_check_makes_no_provider_id_alone() {
    let clone = || Root::sample("cloud-init/openstack-24.4").file("var/lib/cloud/instance/manual-clean", "");
    let with_firmware = clone();
    let confirmed = Nodemeta::offline(&with_firmware).get("provider-id");
    let root = clone().without("sys/class/dmi/id/product_uuid").without("sys/class/dmi/id/product_serial");
    let identity = Nodemeta::offline(&root).show();
    assert!(confirmed.ends_with(identity["instanceId"].as_str().unwrap()) && identity["providerId"].is_null());
    assert_warns(&identity, &["a clone would inherit"]);
}

#[test]
fn with_complete_state_the_agent_is_ready_before_the_api_answers_and_hears_it_out_afterwards() {
    let (api, service) = (OpenStackApi::start(), Mock::start(nova_metadata("server1")));
    let root = Root::openstack(SERVER1).cloud_conf(&(api.cloud_conf() + "[Metadata]\nrequest-timeout = 1h\n"));
    let (node, systemd) = Systemd::supervise(Nodemeta::loopback(&root, &service.url()));
    node.run(&["write"]).success();
    service.set_handler(|_| Reply::status(503));
    api.cloud().servers[0]["flavor"]["original_name"] = json!("m1.huge");
    let (keystone, is_ready) = (api.keystone_handler(), Arc::new(OnceLock::new()));
    let may_answer = is_ready.clone();
    api.keystone.set_handler(move |request| {
        may_answer.wait();
        keystone(request)
    });

    let agent = node.spawn(&["run", "--timeout", FOREVER, "--live-wait", "1s"]);
    assert!(systemd.until("READY=1").contains(&format!("STATUS=openstack:///{SERVER1}")));
    is_ready.set(()).unwrap();
    agent.wait_for_log(r#"instance-type is now "m1.huge" (was "m1.large")"#);
    assert_eq!(api.requests().1, 1);
}

#[test]
fn an_outage_does_not_turn_a_clone_into_its_template() {
    let root = Root::sample("cloud-init/openstack-24.4")
        .file("var/lib/cloud/instance/manual-clean", "")
        .without("sys/class/dmi/id/product_uuid")
        .without("sys/class/dmi/id/product_serial");
    let service = Mock::start(nova_metadata("server1"));
    let node = Nodemeta::loopback(&root, &service.url());
    let agent = node.spawn(&["run", "--refresh", "1s", "--timeout", "5s"]);
    agent.wait_until("the state", || node.state_dir().join("state.json").exists());
    let flags = node.output_file("kubelet.env");
    service.set_handler(|_| Reply::status(503));
    agent.wait_until("the outage", || written_identity(&node)["warnings"].to_string().contains("503"));
    assert!(flags.contains(SERVER1) && node.output_file("kubelet.env") == flags, "{}", agent.stderr());
}
