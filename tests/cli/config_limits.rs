//! A config file within its size limit gets an answer, or a short refusal that names another limit.

use serde_json::json;
use testkit::*;

use crate::support::*;

const CLOUDS_YAML: &str = "etc/openstack/clouds.yaml";

/// Nine levels, each of which names the one before nine times.
fn alias_bomb(first: &str, level: impl Fn(String) -> String) -> String {
    let levels = (1..=9).map(|n| format!("a{n}: &a{n} {}\n", level(vec![format!("*a{}", n - 1); 9].join(", "))));
    format!("a0: &a0 {first}\n{}", String::from_iter(levels))
}

fn alias_bombs() -> [String; 3] {
    [
        alias_bomb("{k: v}", |aliases| format!("{{<<: [{aliases}]}}")),
        alias_bomb("[v]", |aliases| format!("[{aliases}]")),
        format!("a: &a {}\nb: [{}]\n", "x".repeat(500_000), ["*a"; 99].join(", ")),
    ]
}

#[test]
fn an_alias_bomb_is_refused_with_the_limit_in_every_yaml_file() {
    let list: &[&str] = &["instance", "list"];
    for bomb in alias_bombs() {
        for (path, command) in [
            (CLOUDS_YAML, &["instance", "list", "--provider", "openstack"][..]),
            ("etc/kubernetes/qingcloud.yaml", &[list, &["--provider", "qingcloud"]].concat()),
        ] {
            let root = Root::empty().file(path, &bomb);
            let node = Nodemeta::without_metadata(&root).env("OS_CLOUD", "a0");
            node.run(command).fails(2).says(path).says("aliases").says("50,000 values, 4 MiB");
        }
        let root = Root::empty().file("etc/rancher/k3s/config.yaml", &bomb).file("run/nodemeta/kubelet.env", "");
        let written = Nodemeta::offline(&root).run(&["hook", "k3s.service"]);
        written.success().says("config.yaml").says("50,000 values, 4 MiB");

        let (root, service) =
            (Root::openstack(SERVER1).file("kubeconfig", &bomb), Mock::start(nova_metadata("server1")));
        let node = Nodemeta::loopback(&root, &service.url()).with(&["--kubeconfig", &root.arg("kubeconfig")]);
        let report = node.run(&["doctor", "--sync-node", "--node-name", "a"]).exits(1);
        assert!(report.stdout.contains("50,000"), "{report}");
    }
}

#[test]
fn five_hundred_clouds_may_share_one_anchor() {
    let api = OpenStackApi::start();
    let conf = api.cloud_conf();
    let settings = conf.lines().filter_map(|line| line.split_once('='));
    let auth =
        String::from_iter(settings.map(|(key, value)| format!("      {}: {value}\n", key.trim().replace('-', "_"))));
    let others = String::from_iter((1..500).map(|n| format!("  c{n}: {{<<: *shared}}\n")));
    let root = Root::empty().file(CLOUDS_YAML, format!("clouds:\n  c0: &shared\n    auth:\n{auth}{others}"));
    let listed = Nodemeta::without_metadata(&root).env("OS_CLOUD", "c499").run(&["instance", "list"]).success();
    assert!(listed.stdout.contains("worker-1"), "{listed}");
}

fn region_from(cloud_conf: &str) -> Output {
    Nodemeta::offline(&nova_guest(json!({})).cloud_conf(cloud_conf)).run(&["get", "region"])
}

#[test]
fn cloud_conf_may_have_10_000_keys() {
    let with = |keys: usize| region_from(&format!("[Global]\nregion = r\n{}", "k=v\n".repeat(keys - 1)));
    assert_eq!(with(10_000).success().line(), "r");
    with(10_001).fails(2).says("line 10002").says("10,000 keys");
    with(100_000).fails(2).says("10,000 keys");
}

#[test]
fn a_name_in_cloud_conf_may_have_256_bytes() {
    let with = |length| region_from(&format!("[Global]\nregion = r\n[{}]\nk=v\n", "s".repeat(length)));
    assert_eq!(with(256).success().line(), "r");
    with(257).fails(2).says("line 3").says("256 bytes");
    with(20_000).fails(2).says("256 bytes").never_shows("sss");
}

#[test]
fn a_comment_after_each_value_of_cloud_conf_costs_a_few_warnings() {
    let output = region_from(&format!("[Global]\nregion = r\n{}", "k=v#\n".repeat(9000))).success();
    assert_eq!((output.line(), output.stderr.matches("cloud.conf").count()), ("r", 6), "{output}");
    output.says("line 3").says("8995 more");
}

#[test]
fn a_list_setting_may_have_1000_items() {
    let with = |items: usize| {
        let root = nova_guest(json!({})).file("etc/nodemeta/nodemeta.conf", "skip-label = a\n".repeat(items));
        Nodemeta::offline(&root).run(&["get", "zone"])
    };
    assert_eq!(with(1000).success().line(), "zone-a");
    with(1001).fails(2).says("line 1001").says("1,000 items");
}

#[test]
fn a_units_variables_may_add_1_mib_to_its_command() {
    let with = |uses: usize| {
        let (value, words) = ("a".repeat(1024), "${A}".repeat(uses));
        let unit = format!("[Service]\nEnvironment=A={value}\nExecStart=/usr/bin/kubelet {words}\n");
        let root = Root::empty().file("etc/systemd/system/kubelet.service", unit);
        Nodemeta::offline(&root).run(&["hook", "kubelet.service"]).success()
    };
    with(1024).never_shows("gets nothing");
    with(1025).says("gets nothing").says("limit of 1 MiB");
}
