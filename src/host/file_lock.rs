//! A file lock that ends with its process, so that agents on one machine take turns.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

pub struct FileLock {
    pub path: PathBuf,
    held: Option<File>,
}

impl FileLock {
    pub fn new(path: PathBuf) -> Self {
        Self { path, held: None }
    }

    /// Takes the lock if it is free, and says whether we hold it.
    pub fn hold(&mut self) -> Result<bool, String> {
        self.try_hold().map_err(|error| {
            let path = self.path.display();
            format!("cannot lock {path}: {error}; output-dir must be writable")
        })
    }

    fn try_hold(&mut self) -> io::Result<bool> {
        // systemd deletes a unit's folder under /run, and a lock on a deleted file stops nobody.
        if let Some(file) = &self.held
            && let (Ok(ours), Ok(named)) = (file.metadata(), fs::metadata(&self.path))
            && (ours.dev(), ours.ino()) == (named.dev(), named.ino())
        {
            return Ok(true);
        }
        self.held = None;
        if let Some(folder) = self.path.parent() {
            fs::create_dir_all(folder)?;
        }
        // Whoever can open the file can hold the lock.
        let file = File::options().append(true).create(true).mode(0o600).open(&self.path)?;
        match file.try_lock() {
            Ok(()) => self.held = Some(file),
            Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(error)) => return Err(error),
        }
        Ok(self.held.is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_holder_at_a_time_even_after_the_folder_was_deleted() {
        let dir = tempfile::tempdir().unwrap();
        let folder = dir.path().join("run");
        let mut first = FileLock::new(folder.join("lock"));
        let mut second = FileLock::new(folder.join("lock"));
        assert_eq!((first.hold(), second.hold()), (Ok(true), Ok(false)));
        assert_eq!(first.hold(), Ok(true));

        fs::remove_dir_all(&folder).unwrap();
        assert_eq!((second.hold(), first.hold()), (Ok(true), Ok(false)));
    }
}
