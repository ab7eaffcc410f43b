//! Which files some code has read, to tell later whether any has changed.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use aws_lc_rs::digest::{SHA256, digest};

use super::{Root, read_given};
use crate::model::Failure;

thread_local! {
    static NOTED: RefCell<Option<FilesRead>> = const { RefCell::new(None) };
}

/// Those that were sought and not found count too.
#[derive(Clone, Default)]
pub struct FilesRead(Vec<FileRead>);

#[derive(Clone)]
struct FileRead {
    /// `None` for a path that was taken as it is.
    root: Option<Root>,
    path: PathBuf,
    limit: u64,
    digest: Option<Vec<u8>>,
}

impl FilesRead {
    /// Adds each file that `work` reads with [`Root::read`] or [`read_given`].
    pub fn note<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let outer = NOTED.replace(Some(std::mem::take(self)));
        let result = work();
        *self = NOTED.replace(outer).unwrap_or_default();
        result
    }

    /// Each is read again by its path, so a symlink that now leads elsewhere is followed.
    pub fn have_changed(&self) -> bool {
        self.0.iter().any(|FileRead { root, path, limit, digest }| {
            let content = root.as_ref().map_or_else(|| read_given(path, *limit), |root| root.read(path, *limit));
            digest_of(&content) != *digest
        })
    }
}

pub(super) fn note(root: Option<&Root>, path: &Path, limit: u64, content: &Result<Vec<u8>, Failure>) {
    NOTED.with_borrow_mut(|noted| {
        if let Some(FilesRead(files)) = noted {
            files.push(FileRead { root: root.cloned(), path: path.to_owned(), limit, digest: digest_of(content) });
        }
    });
}

fn digest_of(content: &Result<Vec<u8>, Failure>) -> Option<Vec<u8>> {
    content.as_ref().ok().map(|bytes| digest(&SHA256, bytes).as_ref().to_vec())
}
