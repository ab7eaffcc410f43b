//! Which agent writes what, where several share `output-dir`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::Finding;
use crate::context::Context;
use crate::kubelet::ownership::Claim;

const LOCKS: [(&str, &str); 3] =
    [("files.lock", "the files"), ("sync.lock", "the labels"), ("initialize.lock", "the addresses and the taint")];

pub(super) fn findings(context: &Context) -> Vec<Finding> {
    let folder = context.output_dir();
    let mut findings = Vec::new();
    for (name, job) in LOCKS {
        if let Some(holder) = holder(&folder.join(name)) {
            findings.push(Finding::ok(format!("{name}, for {job}, is held by {holder}")));
        }
    }
    if Claim::Labels.is_made(&folder) {
        findings.push(Finding::ok("nodemeta.service owns the labels and kubelet.env, also while it is stopped"));
    }
    findings
}

/// From the kernel's list, since trying the lock would take it from an agent for a moment.
fn holder(lock: &Path) -> Option<String> {
    let file = lock.metadata().ok()?;
    let has_it_open = |pid: &&str| {
        let open = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        open.flat_map(|entry| fs::metadata(entry.path()))
            .any(|open| (open.dev(), open.ino()) == (file.dev(), file.ino()))
    };
    let (locks, inode) = (fs::read_to_string("/proc/locks").ok()?, format!(":{}", file.ino()));
    let pids = locks.lines().filter_map(|line| match Vec::from_iter(line.split_whitespace())[..] {
        [_, "FLOCK", _, _, pid, place, ..] if place.ends_with(&inode) => Some(pid),
        _ => None,
    });
    let pid = pids.into_iter().find(has_it_open)?;
    let cgroup = fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap_or_default();
    let kinds = [("/nodemeta.service", " (nodemeta.service)"), ("kubepods", " (a pod)")];
    let kind = kinds.iter().find(|(part, _)| cgroup.contains(part)).map_or("", |(_, kind)| kind);
    Some(format!("process {pid}{kind}"))
}
