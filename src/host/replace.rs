//! Replacing files so that a reader, or a crash, sees the old one or the new.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::NamedTempFile;

use super::files::{open_without_waiting, read_limited};

const STAGING_PREFIX: &str = ".nodemeta-";
const STAGING_SUFFIX: &str = ".tmp";
/// A staged file of this age belongs to a run that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);

/// A file that could not be written, and why.
#[derive(Debug)]
pub struct WriteError {
    pub path: PathBuf,
    pub cause: io::Error,
}

/// Gives each world-readable file its content, and returns those that changed; an equal file is left untouched.
/// All are staged before any is replaced, so a full disk leaves every one as it was.
pub fn replace_files(files: &[(PathBuf, String)]) -> Result<Vec<PathBuf>, WriteError> {
    let failed = |path: &PathBuf, cause| WriteError { path: path.clone(), cause };
    let mut staged = Vec::new();
    for (path, content) in files {
        let existing = open_without_waiting(path).and_then(|file| read_limited(file, content.len() as u64));
        if !existing.is_ok_and(|existing| existing == content.as_bytes()) {
            staged.push((path, stage(folder_of(path), content).map_err(|cause| failed(path, cause))?));
        }
    }
    let commit = |(path, file): (&PathBuf, NamedTempFile)| {
        let renamed = file.persist(path).map_err(io::Error::from);
        renamed
            .and_then(|_| File::open(folder_of(path))?.sync_all())
            .map(|()| path.clone())
            .map_err(|cause| failed(path, cause))
    };
    staged.into_iter().map(commit).collect()
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn stage(folder: &Path, content: &str) -> io::Result<NamedTempFile> {
    fs::create_dir_all(folder)?;
    sweep(folder);
    let mut file = tempfile::Builder::new()
        .prefix(STAGING_PREFIX)
        .suffix(STAGING_SUFFIX)
        .tempfile_in(folder)
        .map_err(|error| io::Error::from(error.kind()))?;
    file.as_file().set_permissions(Permissions::from_mode(0o644))?;
    file.as_file_mut().write_all(content.as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file)
}

fn sweep(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let is_staged = entry
            .file_name()
            .to_str()
            .is_some_and(|name| name.starts_with(STAGING_PREFIX) && name.ends_with(STAGING_SUFFIX));
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        if is_staged && age().is_some_and(|age| age > ABANDONED_AFTER) {
            fs::remove_file(entry.path()).ok();
        }
    }
}
