//! The link through which k3s or RKE2 reads our file. The file is under `/run`, so a clone never inherits it.
//!
//! With a link that leads nowhere, k3s silently ignores all its config files. So tmpfiles.d creates the file at every
//! boot and before every start, even if nodemeta is gone. A comment there records the link, for `--undo`.

use std::collections::BTreeSet;
use std::path::Path;

use super::{LINK_NAME, default_config, link_beside, target};
use crate::error::Error;
use crate::host::Root;
use crate::kubelet::INSTALLERS;
use crate::kubelet::setup::own_files::{self, MARK};
use crate::kubelet::setup::{Change, Wanted, for_systemd};

const RECORD: &str = "# Linked from ";
/// For the unit's drop-in. Without the program, the generator's script writes the same line.
pub const CREATE_FILE: &str = "ExecStartPre=-/bin/systemd-tmpfiles --create --prefix /run/nodemeta\n";

pub fn tmpfiles_lines(link: &str, file: &str) -> [String; 2] {
    [format!("{RECORD}{link}\n"), format!("f {file} 0644\n")]
}

pub fn changes(link: &str, file: &str) -> [Change; 2] {
    [Change::new(file, Wanted::Present), Change::new(link, Wanted::Link(file.to_owned()))]
}

/// For the hook. `file` is as this process sees it.
pub fn make(root: &Root, link: &str, file: &Path) -> Result<(), Error> {
    let file = Path::new("/").join(file.strip_prefix(root.path()).unwrap_or(file));
    let file = for_systemd("output-dir", &file)?;
    let tmpfiles = own_files::tmpfiles(root);
    let mut text = own_files::marked_text(root, tmpfiles).unwrap_or_else(|| MARK.to_owned());
    for line in tmpfiles_lines(link, file) {
        if !text.contains(&line) {
            text += &line;
        }
    }
    let all = Vec::from_iter(std::iter::once(Change::new(tmpfiles, Wanted::Text(text))).chain(changes(link, file)));
    own_files::check(root, &all)?;
    all.iter().filter(|change| !change.is_made(root)).try_for_each(|change| change.make(root))
}

/// Our links, and then the files that they lead to.
pub fn paths(root: &Root) -> Vec<String> {
    let targets = INSTALLERS.iter().filter(|installer| installer.target.is_some());
    let mut links: Vec<String> = targets.map(|installer| link_beside(&default_config(installer))).collect();
    let recorded = own_files::marked_text(root, own_files::tmpfiles(root)).unwrap_or_default();
    links.extend(recorded.lines().filter_map(|line| line.strip_prefix(RECORD)).map(str::to_owned));
    let ours = links.into_iter().filter_map(|link| our_file_behind(root, &link).map(|file| (link, file)));
    let (links, files): (BTreeSet<_>, BTreeSet<_>) = ours.unzip();
    links.into_iter().chain(files).collect()
}

/// A link can carry no mark, so its name and its target tell whether it is ours.
pub fn our_file_behind(root: &Root, link: &str) -> Option<String> {
    let file = std::fs::read_link(root.resolve_folder(link)).ok()?;
    let mut names = INSTALLERS.iter().filter_map(|installer| installer.target).map(target::file_name);
    let is_ours = link.ends_with(LINK_NAME) && file.starts_with("/run") && names.any(|name| file.ends_with(name));
    is_ours.then(|| file.display().to_string())
}
