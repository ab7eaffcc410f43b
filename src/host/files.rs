//! Reading files with a size limit, under a root that symlinks cannot leave.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Mutex;

use nix::fcntl::OFlag;

use super::{files_read, lock};
use crate::model::Failure;

/// The limit for a file that holds one value.
pub const SMALL_FILE: u64 = 4 << 10;
/// As many as Linux follows.
const MOST_SYMLINKS: u32 = 40;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Root(PathBuf);

impl Root {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Where `path` really is, were this root `/`. The path need not exist.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        if self.0 == Path::new("/") {
            return path.to_owned();
        }
        let steps = |path: &Path| -> VecDeque<OsString> {
            path.components()
                .filter(|c| matches!(c, Component::Normal(_) | Component::ParentDir))
                .map(|c| c.as_os_str().to_owned())
                .collect()
        };
        let (mut inside, mut ahead, mut followed) = (PathBuf::new(), steps(path), 0);
        while let Some(step) = ahead.pop_front() {
            if step == ".." {
                inside.pop();
                continue;
            }
            match fs::read_link(self.0.join(&inside).join(&step)) {
                // Below what does not exist, there is no link to look for.
                Err(error) if error.kind() == ErrorKind::NotFound && !ahead.contains(&"..".into()) => {
                    inside.extend(std::iter::once(step).chain(ahead.drain(..)));
                }
                Err(_) => inside.push(step),
                // A loop leads nowhere, and the kernel must not follow the link out of the root.
                Ok(_) if followed == MOST_SYMLINKS => return PathBuf::new(),
                Ok(target) => {
                    followed += 1;
                    if target.is_absolute() {
                        inside.clear();
                    }
                    ahead = steps(&target).into_iter().chain(ahead).collect();
                }
            }
        }
        self.0.join(inside)
    }

    /// Like `resolve`, but a link at the end of `path` is not followed.
    pub fn resolve_folder(&self, path: &str) -> PathBuf {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        self.resolve(format!("{folder}/")).join(name)
    }

    /// Reads a regular file. Failures name `path` as it is under the root.
    pub fn read(&self, path: impl AsRef<Path>, limit: u64) -> Result<Vec<u8>, Failure> {
        let path = path.as_ref();
        let read = || {
            let file = open_without_waiting(&self.resolve(path))?;
            if !file.metadata()?.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            read_limited(file, limit)
        };
        let content = read().map_err(|error| failure(path, &error));
        files_read::note(Some(self), path, limit, &content);
        content
    }

    /// The names in a folder, sorted; none if it cannot be read.
    pub fn list(&self, path: impl AsRef<Path>) -> Vec<String> {
        let entries = fs::read_dir(self.resolve(path)).into_iter().flatten().flatten();
        let mut names: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort();
        names
    }
}

/// Reads a path that was given as a setting, as it is. A pipe gives its content only once, so that is kept.
pub fn read_given(path: &Path, limit: u64) -> Result<Vec<u8>, Failure> {
    static PIPES: Mutex<BTreeMap<PathBuf, Vec<u8>>> = Mutex::new(BTreeMap::new());
    let read = || {
        if let Some(bytes) = lock(&PIPES).get(path) {
            return Ok(bytes.clone());
        }
        let file = File::open(path)?;
        let bytes = read_limited(&file, limit)?;
        if !file.metadata()?.is_file() {
            lock(&PIPES).insert(path.to_owned(), bytes.clone());
        }
        Ok(bytes)
    };
    let content = read().map_err(|error| failure(path, &error));
    files_read::note(None, path, limit, &content);
    content
}

/// Neither a FIFO nor an empty CD tray makes this wait.
pub(super) fn open_without_waiting(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(path)
}

pub(super) fn read_limited(reader: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(SMALL_FILE as usize);
    reader.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit { Err(io::Error::other(too_large(limit))) } else { Ok(bytes) }
}

pub fn too_large(limit: u64) -> String {
    let size = if limit >= 1 << 20 { format!("{} MiB", limit >> 20) } else { format!("{} KiB", limit >> 10) };
    format!("it is larger than the limit of {size}")
}

pub(super) fn failure(path: &Path, error: &io::Error) -> Failure {
    let path = path.display();
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => Failure::Absent(format!("{path} does not exist")),
        ErrorKind::PermissionDenied => Failure::Fatal(format!("cannot read {path}: permission denied; run as root")),
        _ => Failure::Fatal(format!("cannot read {path}: {error}")),
    }
}
