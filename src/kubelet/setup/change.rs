//! One change to one file. Setup plans all of them before it makes any.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use crate::error::Error;
use crate::host::{Root, replace_files};
use crate::kubelet::FILE_LIMIT;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    /// As seen from inside the root.
    pub path: String,
    pub wanted: Wanted,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Wanted {
    Text(String),
    /// A text that can be run.
    Script(String),
    /// A file with any content.
    Present,
    Link(String),
    Gone,
}

impl Change {
    pub fn new(path: impl Into<String>, wanted: Wanted) -> Self {
        Self { path: path.into(), wanted }
    }

    pub fn is_executable(&self, root: &Root) -> bool {
        root.resolve(&self.path).metadata().is_ok_and(|file| file.permissions().mode() & 0o100 != 0)
    }

    pub fn is_made(&self, root: &Root) -> bool {
        let holds = |text: &str| root.read(&self.path, FILE_LIMIT).is_ok_and(|bytes| bytes == text.as_bytes());
        match &self.wanted {
            Wanted::Text(text) => holds(text),
            Wanted::Script(text) => holds(text) && self.is_executable(root),
            Wanted::Present => root.resolve(&self.path).exists(),
            Wanted::Link(target) => fs::read_link(root.resolve_folder(&self.path)).is_ok_and(|now| {
                // /lib and /usr/lib are often one folder.
                let real = |path: &Path| root.resolve(path).canonicalize().ok();
                now == Path::new(target) || real(&now).is_some_and(|now| Some(now) == real(Path::new(target)))
            }),
            Wanted::Gone => !exists(root, &self.path),
        }
    }

    pub fn make(&self, root: &Root) -> Result<(), Error> {
        let made = match &self.wanted {
            Wanted::Text(text) => write(root.resolve(&self.path), text),
            Wanted::Script(text) => write(root.resolve(&self.path), text)
                .and_then(|()| fs::set_permissions(root.resolve(&self.path), Permissions::from_mode(0o755))),
            Wanted::Present => write(root.resolve(&self.path), ""),
            Wanted::Link(target) => link(&root.resolve_folder(&self.path), target),
            Wanted::Gone => fs::remove_file(root.resolve_folder(&self.path)).map(|()| prune(root, &self.path)),
        };
        made.map_err(|error| {
            let advice = if error.kind() == io::ErrorKind::PermissionDenied { "; run as root" } else { "" };
            Error::Failed(format!("cannot change {}: {error}{advice}", self.path))
        })
    }
}

/// A link counts even if it leads nowhere.
pub(super) fn exists(root: &Root, path: &str) -> bool {
    root.resolve_folder(path).symlink_metadata().is_ok()
}

fn make_folder_of(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), |folder| fs::DirBuilder::new().recursive(true).mode(0o755).create(folder))
}

/// The settings file may be the operator's, so a link to it and its mode are kept.
fn write(path: PathBuf, text: &str) -> io::Result<()> {
    let path = path.canonicalize().unwrap_or(path);
    let mode = path.metadata().map_or(Permissions::from_mode(0o644), |earlier| earlier.permissions());
    make_folder_of(&path)?;
    replace_files(&[(path.clone(), text.to_owned())]).map_err(|error| error.cause)?;
    fs::set_permissions(path, mode)
}

fn link(path: &Path, target: &str) -> io::Result<()> {
    make_folder_of(path)?;
    if path.symlink_metadata().is_ok() {
        fs::remove_file(path)?;
    }
    symlink(target, path)
}

/// Removes the folders that setup may have made for this file, if they are empty now.
fn prune(root: &Root, path: &str) {
    let may_be_ours = |folder: &&Path| {
        let is_drop_in_folder = folder.extension().is_some_and(|end| end == "d") && *folder != "/etc/tmpfiles.d";
        let own = ["/etc/rancher", "/etc/nodemeta", "/etc/systemd/system-generators"];
        is_drop_in_folder || own.iter().any(|start| folder.starts_with(start))
    };
    for folder in Path::new(path).ancestors().skip(1).take_while(may_be_ours) {
        fs::remove_dir(root.resolve_folder(&folder.to_string_lossy())).ok();
    }
}
