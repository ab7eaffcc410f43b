//! The drop-ins that release 0.1.0 put in `/etc`. They keep working until `setup` replaces or undoes them.

use super::change::exists;
use crate::host::Root;
use crate::kubelet::flags::VARIABLE_PREFIX;
use crate::kubelet::layout::kubelet_service;
use crate::kubelet::unit::Unit;

const UNITS: [&str; 5] = ["kubelet", "k3s", "k3s-agent", "rke2-server", "rke2-agent"];

fn path(unit: &str) -> String {
    format!("/etc/systemd/system/{unit}.service.d/20-nodemeta.conf")
}

pub fn existing(root: &Root) -> Vec<String> {
    UNITS.map(path).into_iter().filter(|path| exists(root, path)).collect()
}

/// The kubelet's, if its copy of `ExecStart` hides a command that has changed since.
pub fn outdated(root: &Root) -> Option<String> {
    let (path, unit) = (path(UNITS[0]), Unit::read(root, "kubelet.service").ok()?);
    let copy = unit.exec_start().ok().filter(|line| line.file == path)?.value.clone();
    let current = kubelet_service::add_variable(&unit.without(&path)).ok().flatten().unwrap_or_default();
    (copy.contains(VARIABLE_PREFIX) && !copy.split_whitespace().eq(current.split_whitespace())).then_some(path)
}
