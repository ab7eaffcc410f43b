//! The link through which k3s or RKE2 reads our file. The file is under `/run`, so a clone never inherits it.
//!
//! With a link that leads nowhere, k3s silently ignores all its config files. So tmpfiles.d creates the file at every
//! boot, even if nodemeta is gone. A comment there records the link, for `--undo`.

use std::path::Path;

use super::paths::for_systemd;
use super::{Change, MARK, TMPFILES, Wanted};
use crate::error::Error;
use crate::host::Root;
use crate::kubelet::layout::rancher::{LINK_NAME, default_config, link_beside};
use crate::kubelet::{FILE_LIMIT, INSTALLERS};

const RECORD: &str = "# Linked from ";

pub(super) fn tmpfiles_lines(link: &str, file: &str) -> [String; 2] {
    [format!("{RECORD}{link}\n"), format!("f {file} 0644\n")]
}

pub(super) fn changes(link: &str, file: &str) -> [Change; 2] {
    [Change::new(file, Wanted::Present), Change::new(link, Wanted::Link(file.to_owned()))]
}

/// For the hook. `file` is as this process sees it.
pub fn make(root: &Root, link: &str, file: &Path) -> Result<(), Error> {
    let file = Path::new("/").join(file.strip_prefix(root.path()).unwrap_or(file));
    let file = for_systemd("output-dir", &file)?;
    let mut text = tmpfiles(root).unwrap_or_else(|| MARK.to_owned());
    for line in tmpfiles_lines(link, file) {
        if !text.contains(&line) {
            text += &line;
        }
    }
    let all = std::iter::once(Change::new(TMPFILES, Wanted::Text(text))).chain(changes(link, file));
    all.filter(|change| !change.is_made(root)).try_for_each(|change| change.make(root))
}

/// Every link that may exist, each before the file that it leads to.
pub(super) fn paths(root: &Root) -> Vec<String> {
    let targets = INSTALLERS.iter().filter(|installer| installer.target.is_some());
    let mut links: Vec<String> = targets.map(|installer| link_beside(&default_config(installer))).collect();
    for link in tmpfiles(root).unwrap_or_default().lines().filter_map(|line| line.strip_prefix(RECORD)) {
        if link.ends_with(LINK_NAME) && !links.iter().any(|known| known == link) {
            links.push(link.to_owned());
        }
    }
    let targets = links.iter().filter_map(|link| std::fs::read_link(root.resolve_folder(link)).ok());
    let mut files: Vec<String> =
        targets.filter(|file| file.starts_with("/run")).map(|file| file.display().to_string()).collect();
    files.sort();
    files.dedup();
    [links, files].concat()
}

fn tmpfiles(root: &Root) -> Option<String> {
    String::from_utf8(root.read(TMPFILES, FILE_LIMIT).ok()?).ok()
}
