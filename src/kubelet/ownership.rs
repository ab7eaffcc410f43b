//! What the unit that `setup` enabled owns, beside an agent in a pod that shares its `output-dir`.
//!
//! The claims are files, so unlike locks they last while the unit restarts. A reboot or `setup --undo` ends them.

use std::path::{Path, PathBuf};

use crate::host::{WriteError, replace_files};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Claim {
    /// The files in `output-dir`.
    Files,
    /// The Node's labels.
    Labels,
}

impl Claim {
    pub const ALL: [Self; 2] = [Self::Files, Self::Labels];

    pub fn path(self, output_dir: &Path) -> PathBuf {
        output_dir.join(if self == Self::Files { "unit-owns-files" } else { "unit-owns-labels" })
    }

    pub fn is_made(self, output_dir: &Path) -> bool {
        self.path(output_dir).exists()
    }

    pub fn set(self, output_dir: &Path, made: bool) -> Result<(), WriteError> {
        let path = self.path(output_dir);
        match (made, path.exists()) {
            (true, false) => replace_files(&[(path, String::new())]).map(drop),
            (false, true) => std::fs::remove_file(&path).map_err(|cause| WriteError { path, cause }),
            _ => Ok(()),
        }
    }
}
