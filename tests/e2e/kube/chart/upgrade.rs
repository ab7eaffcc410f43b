//! `helm upgrade` from the released charts, which come from the git history.

use std::process::Command;

use testkit::{repo, run_tool, temp_dir};

use super::{CONTROLLER, helm};
use crate::kube::cluster::cluster;

const RELEASE_0_1_0: &str = "91f8a7e";
const RELEASE_0_2_0: &str = "f1c2287";

/// Installs the chart of `commit` with the values `before`, and makes each upgrade: an option, and values to add.
/// Each must end as a fresh install with all values so far would.
fn upgrades_like_a_fresh_install(name: &str, commit: &str, before: &str, upgrades: &[(&str, &str)]) -> String {
    let folder = temp_dir();
    let archive = folder.path().join("chart.tgz");
    let mut git = Command::new("git");
    git.current_dir(repo("")).args(["archive", "--prefix=nodemeta/", "--output"]).arg(&archive);
    run_tool(git.arg(format!("{commit}:packaging/kubernetes/chart")));
    helm(cluster(), &["install", name, archive.to_str().unwrap(), "--set", before]);

    let mut fresh = vec!["template", name, "chart", "--set", before];
    let mut manifest = String::new();
    for (option, more) in upgrades {
        let set = if more.is_empty() { Vec::new() } else { vec!["--set", more] };
        helm(cluster(), &[&["upgrade", name, "chart", option], &set[..]].concat());
        fresh.extend(set);
        manifest = helm(cluster(), &["get", "manifest", name]);
        assert_eq!(manifest.trim(), helm(cluster(), &fresh).trim(), "{option} {more}");
    }
    manifest
}

#[test]
fn the_values_of_0_1_0_can_be_reused_with_any_later_one() {
    let upgrades = [
        ("--reuse-values", ""),
        ("--reuse-values", CONTROLLER),
        ("--reuse-values", "controller.affinity=null"),
        ("--reuse-values", "grafanaDashboard.enabled=true,controller.resources.limits.memory=1Gi"),
        ("--reuse-values", "controller.approveServingCerts=true,controller.listen.port=19750,agent.enabled=false"),
    ];
    upgrades_like_a_fresh_install("from-first", RELEASE_0_1_0, "initializeNode=true,settings.region=One", &upgrades);
}

#[test]
fn the_values_of_0_2_0_can_be_reused_and_what_they_removed_stays_away() {
    let removed = [
        "controller.affinity",
        "controller.tolerations",
        "controller.settings",
        "controller.resources.limits",
        r"controller.nodeSelector.kubernetes\.io/os",
        "podSecurityContext.seLinuxOptions",
        "hostPaths.proxmox",
        "tolerations",
    ];
    let removed = removed.map(|key| format!("{key}=null")).join(",");
    let before = format!("{CONTROLLER},controller.lifecycle=delete,controller.replicas=0,{removed}");
    let upgrades = [
        ("--reuse-values", ""),
        ("--reuse-values", "controller.approveServingCerts=true,settings.serving-cert-subnet={10.0.0.0/8}"),
    ];
    let manifest = upgrades_like_a_fresh_install("from-second", RELEASE_0_2_0, &before, &upgrades);
    assert!(manifest.contains("replicas: 0") && !manifest.contains("affinity"), "{manifest}");
}

#[test]
fn a_plain_upgrade_from_0_2_0_keeps_its_values() {
    let before = format!("{CONTROLLER},controller.initializeNode=true,settings.host-label=true");
    let manifest = upgrades_like_a_fresh_install("plain", RELEASE_0_2_0, &before, &[("--install", "")]);
    assert!(manifest.contains(concat!("nodemeta:", env!("CARGO_PKG_VERSION"))), "{manifest}");
}
