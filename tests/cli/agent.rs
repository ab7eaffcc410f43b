//! `run`, but for the Node.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};
use testkit::*;

use crate::support::*;

const SETTINGS: &str = "etc/nodemeta/nodemeta.conf";

/// The whole reply, from an agent that was given `--listen 127.0.0.1:0`.
fn page(agent: &Running, path: &str) -> String {
    let mut connection = connect(agent);
    write!(connection, "GET {path} HTTP/1.1\r\nHost: agent\r\n\r\n").unwrap();
    let mut reply = String::new();
    connection.read_to_string(&mut reply).unwrap();
    reply
}

fn connect(agent: &Running) -> TcpStream {
    agent.wait_for_log("listening on ");
    let log = agent.stderr();
    TcpStream::connect(log.split_once("listening on ").unwrap().1.lines().next().unwrap()).unwrap()
}

fn wait_for_flag(agent: &Running, node: &Nodemeta, text: &str) {
    agent.wait_until(text, || node.has_written("kubelet.env", text));
}

fn wait_for_refreshes(agent: &Running, service: &Mock, count: usize) {
    let asked = || service.paths().iter().filter(|path| *path == META_DATA).count();
    let goal = asked() + count;
    agent.wait_until("refreshes", || asked() >= goal);
}

#[test]
fn it_is_ready_once_the_files_are_written_feeds_the_watchdog_and_stops_cleanly() {
    let service = Mock::start(nova_metadata("server1"));
    let root = Root::openstack(SERVER1);
    let (node, systemd) = Systemd::supervise(Nodemeta::loopback(&root, &service.url()));
    let node = node.env("WATCHDOG_USEC", "300000").under(&["sh", "-c", "WATCHDOG_PID=$$ exec \"$@\"", "sh"]);
    let mut agent = node.spawn(&["run"]);
    assert!(systemd.until("READY=1").contains(&format!("STATUS=openstack:///{SERVER1}")));
    assert!(node.output_file("kubelet.env").contains("--provider-id=openstack:///"));
    systemd.until("WATCHDOG=1");
    systemd.until("WATCHDOG=1");
    agent.signal(Signal::Term);
    systemd.until("STOPPING=1");
    assert_eq!(agent.wait().success().stdout, "");
}

#[test]
fn it_is_ready_however_badly_it_starts() {
    let no_id = Root::empty().dmi("product_name", "OpenStack Nova");
    for (root, why) in [
        (Root::empty(), "supported cloud"),
        (no_id, "instance-id"),
        (nova_guest(json!({})).file(SETTINGS, "refresh = often\n"), "refresh"),
        (Root::empty().dmi("product_name", "OpenStack Nova").cloud_conf("[Global\n"), "cloud.conf"),
    ] {
        let (node, systemd) = Systemd::supervise(Nodemeta::without_metadata(&root));
        let _agent = node.spawn(&["run", "--timeout", "200ms"]);
        let said = systemd.until("READY=1");
        assert!(said.contains(why), "{said}");
        assert!(!node.output_dir().join("kubelet.env").exists());
    }
}

#[test]
fn a_bad_cloud_config_costs_all_but_the_provider_id() {
    let subnet = "[Global]\nregion = a\n[LoadBalancer]\nsubnet_id = x\n";
    for (root, config, id) in [
        (nova_guest(json!({})), subnet, format!("openstack:///{ID}")),
        (nova_guest(json!({})), "[Metadata]\nsearch-order = drive\n", format!("openstack:///{ID}")),
        (Root::cloudstack(ID), "[Global\n", format!("cloudstack:///{ID}")),
        (Root::sample("ovirt/roots/ovirt-4.5"), "[connection]\nca_file = x\n", format!("ovirt://{ID}")),
        (Proxmox::guest(), "clusters: [\n", format!("proxmox://{ID}")),
    ] {
        let root = root.cloud_conf(config);
        let only_the_id = format!("NODEMETA_KUBELET_ARGS=\"--provider-id={id}\"\n");
        let (node, systemd) = Systemd::supervise(Nodemeta::offline(&root));
        let _agent = node.spawn(&["run"]);
        assert!(systemd.until("READY=1").contains("cloud.conf"));
        assert!(node.output_file("kubelet.env").starts_with(&only_the_id), "{config}");

        let node = Nodemeta::offline(&root);
        node.run(&["write", "--target", "k3s"]).fails(2).says("cloud.conf");
        assert!(node.output_file("k3s.yaml").contains(&format!("provider-id={id}")));
        assert_eq!(node.run(&["get", "provider-id"]).success().says("cloud.conf").line(), id);
    }
    let root = nova_guest(json!({})).cloud_conf(subnet);
    let regional = Nodemeta::offline(&root).env("OS_REGION_NAME", "b");
    regional.run(&["get", "provider-id", "--provider-id-format", "openstack://{region}/{id}"]).fails(2);
}

#[test]
fn without_systemd_it_exits_when_it_cannot_begin() {
    Nodemeta::offline(&Root::empty()).run(&["run"]).fails(4);
    Nodemeta::offline(&nova_guest(json!({})).cloud_conf("[Global\n")).run(&["run"]).fails(2);
}

#[test]
fn sigterm_ends_it_in_the_middle_of_a_discovery() {
    let service = Mock::start(|_| Reply::hang());
    let root = Root::openstack(SERVER1);
    let node = Nodemeta::loopback(&root, &service.url());
    let agent = node.spawn(&["run", "--timeout", FOREVER]);
    agent.wait_until("a request", || !service.requests().is_empty());
    agent.stop().success();
}

#[test]
fn a_change_is_one_log_line_and_a_refresh_without_one_is_silent() {
    let service = Mock::start(nova_metadata("server1"));
    let root = Root::openstack(SERVER1).drive(nova_drive("server1", "iso"));
    let node = Nodemeta::loopback(&root, &service.url());
    let agent = node.spawn(&["run", "--refresh", "1s", "--live-wait", FOREVER]);
    wait_for_refreshes(&agent, &service, 2);
    let before = agent.stderr().lines().count();
    service.set_handler(nova_except("server1", INSTANCE_TYPE, |_, _| Reply::ok("m1.huge")));
    wait_for_flag(&agent, &node, "instance-type=m1.huge");
    wait_for_refreshes(&agent, &service, 2);
    let log = agent.stop().stderr;
    let added: Vec<&str> = log.lines().skip(before).collect();
    assert!(
        matches!(added[..], [line] if line.contains(r#"instance-type is now "m1.huge" (was "m1.large")"#)),
        "{log}"
    );
}

#[test]
fn an_outage_changes_no_flag_and_its_end_is_noticed_before_the_next_refresh() {
    let service = Mock::start(nova_metadata("server3"));
    let root = Root::openstack(SERVER3).drive(nova_drive("server3", "iso"));
    let node = Nodemeta::loopback(&root, &service.url());
    let mut agent = node.spawn(&["run", "--refresh", FOREVER, "--live-wait", "30s", "--timeout", "3s"]);
    wait_for_flag(&agent, &node, "m1.large");
    let flags = node.output_file("kubelet.env");
    service.set_handler(|_| Reply::status(503));
    agent.signal(Signal::Hup);
    agent.wait_for_log("503");
    assert_eq!(node.output_file("kubelet.env"), flags);
    service.set_handler(nova_metadata("server3"));
    agent.wait_for_log("metadata-service answers again");
}

#[test]
fn sighup_reloads_the_settings_and_a_bad_file_leaves_the_earlier_ones() {
    let root = nova_guest(json!({}));
    let node = Nodemeta::offline(&root);
    let mut agent = node.spawn(&["run", "--refresh", FOREVER]);
    wait_for_flag(&agent, &node, "zone-a");
    root.write(SETTINGS, "label = pool=blue\n");
    agent.signal(Signal::Hup);
    wait_for_flag(&agent, &node, "pool=blue");
    root.write(SETTINGS, "lable = pool=red\n");
    agent.signal(Signal::Hup);
    agent.wait_for_log("the earlier settings stay in force");
    assert!(node.output_file("kubelet.env").contains("pool=blue"));
    agent.stop().success().says("did you mean label?");
}

#[test]
fn rotated_credentials_are_taken_up_without_a_signal() {
    let api = OpenStackApi::start();
    let root = Root::openstack(SERVER1).cloud_conf(&(api.cloud_conf() + "password = CANARY-old\n"));
    let node = Nodemeta::without_metadata(&root);
    let agent = node.spawn(&["run", "--refresh", "1s", "--timeout", "2s"]);
    agent.wait_for_log("401");
    root.write("etc/kubernetes/cloud.conf", api.cloud_conf());
    wait_for_flag(&agent, &node, "zone-a");
    agent.stop().never_shows(OpenStackApi::CANARY);
}

#[test]
fn health_readiness_and_metrics_follow_the_discovery() {
    let service = Mock::closed(nova_metadata("server1"));
    let root = Root::openstack(SERVER1);
    let node = Nodemeta::loopback(&root, &service.url());
    let agent = node.spawn(&["run", "--listen", "127.0.0.1:0", "--timeout", FOREVER]);
    let _idle: Vec<TcpStream> = (0..50).map(|_| connect(&agent)).collect();
    for (path, status) in [("/healthz", 200), ("/readyz", 503), ("/", 404)] {
        assert!(page(&agent, path).starts_with(&format!("HTTP/1.1 {status}")), "{path}");
    }
    service.open();
    agent.wait_until("readiness", || page(&agent, "/readyz").starts_with("HTTP/1.1 200"));
    let metrics = page(&agent, "/metrics");
    for sample in [
        concat!("build_info{version=\"", env!("CARGO_PKG_VERSION"), "\"} 1\n"),
        "ready 1\n",
        "refreshes_total{result=\"failed\"} 0\n",
        "source_results_total{source=\"config-drive\",result=\"ok\"} 0\n",
        "refreshes_total{result=\"ok\"} 1\n",
        "source_results_total{source=\"config-drive\",result=\"absent\"} 1\n",
        "source_up{source=\"metadata-service\"} 1\n",
        "source_duration_seconds{source=\"metadata-service\"} ",
        "live_answer_age_seconds ",
        "api_requests_total 0\n",
    ] {
        assert!(metrics.contains(&format!("\nnodemeta_{sample}")), "{sample} in {metrics}");
    }
}

#[test]
fn a_port_that_is_taken_does_not_cost_the_kubelet_its_flags() {
    let (root, squatter) = (nova_guest(json!({})), Mock::start(|_| Reply::status(404)));
    let node = Nodemeta::offline(&root);
    let agent = node.spawn(&["run", "--listen", &squatter.address().to_string()]);
    wait_for_flag(&agent, &node, "zone-a");
    agent.wait_for_log("cannot listen");
}

#[test]
fn logs_suit_a_collector_or_journald() {
    let root = nova_guest(json!({}));
    let log = |format| {
        let node = Nodemeta::offline(&root);
        let agent = node.spawn(&["run", "--log-format", format]);
        agent.wait_for_log("on openstack");
        agent.stop().stderr
    };
    let entries: Vec<Value> = log("json").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(entries[0]["level"] == "info" && entries[0]["message"].is_string(), "{entries:?}");
    assert!(log("journald").starts_with("<6>on openstack"));
}

#[test]
fn the_log_level_and_format_follow_a_reload() {
    let root = nova_guest(json!({})).file("etc/nodemeta/nodemeta.conf", "log = error\n");
    let node = Nodemeta::offline(&root);
    let mut agent = node.spawn(&["run"]);
    wait_for_flag(&agent, &node, "zone-a");
    root.write("etc/nodemeta/nodemeta.conf", "log = info\nlog-format = journald\nzone = b\n");
    agent.signal(Signal::Hup);
    agent.wait_for_log("<6>zone is now \"b\"");
    assert!(agent.stop().stderr.lines().all(|line| line.starts_with('<')));
}

#[test]
fn a_dry_run_writes_no_file() {
    let root = nova_guest(json!({}));
    let node = Nodemeta::offline(&root);
    let agent = node.spawn(&["run", "--dry-run"]);
    agent.wait_for_log("on openstack");
    agent.stop().success();
    assert!(files_in(&node.path("")).is_empty());
}

#[test]
fn a_cloud_config_in_a_pipe_lasts_through_refreshes_and_reloads() {
    let (root, service) = (Root::openstack(SERVER1), Mock::start(nova_metadata("server1")));
    let piped = ["bash", "-c", "exec \"$@\" --cloud-config <(printf '[Global]\\nregion = piped\\n')", "bash"];
    let node = Nodemeta::loopback(&root, &service.url()).under(&piped);
    let mut agent = node.spawn(&["run", "--refresh", "200ms"]);
    wait_for_flag(&agent, &node, "region=piped");
    agent.signal(Signal::Hup);
    wait_for_refreshes(&agent, &service, 3);
    assert!(node.output_file("kubelet.env").contains("region=piped"));
}
