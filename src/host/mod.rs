//! This machine: files under the root, drives, interfaces and routes.
//!
//! Each read is cut down to the fields that are used and then passes through the [`Recorder`], which
//! saves it for a capture or replays it from one. So a replay runs the same code as a live node.

pub mod drive;
mod file_lock;
mod files;
mod files_read;
mod interfaces;
pub mod json_size;
mod netlink;
mod recorder;
mod replace;

use std::sync::Arc;

pub use file_lock::FileLock;
pub use files::{Root, SMALL_FILE, read_given, too_large};
pub use files_read::FilesRead;
pub use interfaces::interfaces_in;
pub use recorder::{Capture, Recordable, Recorder};
pub use replace::{WriteError, replace_files};

use crate::config::{lossy_text, typed_text};
use crate::model::Failure;

#[derive(Debug)]
pub struct Host {
    pub root: Root,
    pub recorder: Recorder,
    interfaces: Arc<interfaces::InterfaceView>,
}

impl Host {
    pub fn new(root: Root, recorder: Recorder) -> Self {
        Self { root, recorder, interfaces: Arc::default() }
    }

    /// Trimmed text of a small file under the root that holds no secret.
    pub fn text(&self, path: &str) -> Result<String, Failure> {
        self.file(path, SMALL_FILE, |bytes| Ok(lossy_text(bytes).trim().to_owned()))
    }

    /// What `extract` keeps of a file under the root.
    pub fn file<T: Recordable>(
        &self,
        path: &str,
        limit: u64,
        extract: impl FnOnce(&[u8]) -> Result<T, String>,
    ) -> Result<T, Failure> {
        self.recorder.observe_now(&format!("file {path}"), || {
            extract(&self.root.read(path, limit)?).map_err(|why| Failure::Fatal(format!("{path}: {why}")))
        })
    }

    /// The names in a folder under the root that pass `wanted`, sorted.
    pub fn folder(&self, path: &str, wanted: impl Fn(&str) -> bool) -> Vec<String> {
        let list = || Ok(self.root.list(path).into_iter().filter(|name| wanted(name)).collect());
        self.recorder.observe_now(&format!("folder {path}"), list).unwrap_or_default()
    }

    /// An environment variable, unless it is empty. It is never recorded, since it may be a secret.
    pub fn variable(&self, name: &str) -> Option<String> {
        std::env::var(name).ok().filter(|value| !value.is_empty() && !self.recorder.is_replaying())
    }

    pub fn hostname(&self) -> Option<String> {
        let from_file = |path| typed_text(&self.root.read(path, SMALL_FILE).ok()?).ok();
        let first_name = |text: String| {
            text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#')).map(str::to_owned)
        };
        let read = || {
            let under_root = ["/proc/sys/kernel/hostname", "/etc/hostname"]
                .into_iter()
                .find_map(|path| first_name(from_file(path)?));
            Ok(under_root.or_else(|| nix::unistd::gethostname().ok()?.into_string().ok()))
        };
        self.recorder.observe_now("hostname", read).ok().flatten()
    }
}

/// Locks a mutex whose data stays sound even if a holder panicked.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
