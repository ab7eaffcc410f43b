//! Which files are setup's. It removes and replaces no others.

use super::agent_unit::OWN_UNIT;
use super::change::exists;
use super::{Change, ENABLED, Wanted};
use crate::config::ConfigError;
use crate::host::Root;
use crate::kubelet::FILE_LIMIT;
use crate::kubelet::installers::k3s::config_link;

pub const MARK: &str = "# Written by nodemeta setup; --undo removes it.\n";
/// That of the drop-ins which release 0.1.0 put in `/etc`.
const STATIC_DROP_IN_MARK: &str = "# `nodemeta setup` writes this drop-in";

pub(super) const GENERATOR: &str = "/etc/systemd/system-generators/nodemeta";
pub(super) const FOLDERS_DROP_IN: &str = "/etc/systemd/system/nodemeta.service.d/10-folders.conf";
/// The second is for a machine on which the operator has taken the first.
const TMPFILES: [&str; 2] = ["/etc/tmpfiles.d/nodemeta.conf", "/etc/tmpfiles.d/nodemeta-setup.conf"];

/// The file's text, if it has setup's mark at its top. A link in its place is the operator's.
pub fn marked_text(root: &Root, path: &str) -> Option<String> {
    let text = String::from_utf8_lossy(&root.read(path, FILE_LIMIT).ok()?).into_owned();
    let first = text.lines().find(|line| !line.starts_with("#!"))?;
    let is_marked = first.starts_with(MARK.trim_end()) || first.starts_with(STATIC_DROP_IN_MARK);
    (is_marked && !root.resolve_folder(path).is_symlink()).then_some(text)
}

pub(super) fn is_ours(root: &Root, path: &str) -> bool {
    marked_text(root, path).is_some()
        || config_link::our_file_behind(root, path).is_some()
        || (path == ENABLED && root.resolve_folder(path).is_symlink())
}

/// Refuses changes that would replace a file of the operator's.
pub fn check(root: &Root, changes: &[Change]) -> Result<(), ConfigError> {
    let is_in_the_way = |change: &&Change| {
        let path = &change.path;
        change.wanted != Wanted::Present && exists(root, path) && !change.is_made(root) && !is_ours(root, path)
    };
    changes.iter().find(is_in_the_way).map_or(Ok(()), |Change { path, .. }| {
        Err(ConfigError(format!(
            "setup needs the name {path}, and did not write the file that has it; rename that file"
        )))
    })
}

pub fn tmpfiles(root: &Root) -> &'static str {
    let [usual, other] = TMPFILES;
    if is_ours(root, other) || (exists(root, usual) && !is_ours(root, usual)) { other } else { usual }
}

pub(super) fn static_drop_ins(root: &Root) -> Vec<String> {
    let paths = ["kubelet", "k3s", "k3s-agent", "rke2-server", "rke2-agent"]
        .map(|unit| format!("/etc/systemd/system/{unit}.service.d/20-nodemeta.conf"));
    paths.into_iter().filter(|path| is_ours(root, path)).collect()
}

/// Every file that setup has made, each before those that it needs.
pub(super) fn all(root: &Root) -> Vec<String> {
    let ours =
        |paths: &[&str]| Vec::from_iter(paths.iter().filter(|path| is_ours(root, path)).map(|path| (*path).to_owned()));
    let last = [GENERATOR, TMPFILES[0], TMPFILES[1], FOLDERS_DROP_IN, ENABLED, OWN_UNIT];
    [static_drop_ins(root), config_link::paths(root), ours(&last)].concat()
}
