//! How a command can fail, and the exit code for each way.

use crate::config::ConfigError;
use crate::host::WriteError;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// No such instance, or a value that is not known.
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    NoCloud(String),
    /// `audit` found differences.
    #[error("{0}")]
    Findings(String),
}

impl Error {
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Failed(_) => 1,
            Self::Config(_) => 2,
            Self::NotFound(_) => 3,
            Self::NoCloud(_) => 4,
            Self::Findings(_) => 5,
        }
    }

    /// For a log or a status line.
    pub fn on_one_line(&self) -> String {
        self.to_string().replace(":\n  ", ": ").replace("\n  ", "; ").replace('\n', ". ")
    }
}

impl From<WriteError> for Error {
    fn from(WriteError { path, cause }: WriteError) -> Self {
        use std::io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem, StorageFull};
        let advice = match cause.kind() {
            PermissionDenied => "; run as root, or name another folder",
            ReadOnlyFilesystem => "; name a folder that can be written",
            StorageFull => "; free some space",
            _ => "",
        };
        Self::Failed(format!("cannot write {}: {cause}{advice}", path.display()))
    }
}
