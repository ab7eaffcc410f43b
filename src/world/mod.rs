//! The only way to read anything: files under the root, drives, interfaces, DHCP, DNS and HTTP.
//!
//! Each read is cut down to the fields that are used and then passes through the [`Tape`], which
//! records it for a capture or replays it from one. So a replay runs the same code as a live node.

mod address_changes;
mod api_client;
mod cooldown;
pub mod dhcp;
mod dns;
pub mod drive;
mod file_lock;
mod files;
mod interfaces;
pub mod json_size;
mod metadata_client;
mod replace;
mod tape;
mod units;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

pub use address_changes::AddressChanges;
pub use api_client::{ApiClient, Reply, Request, Tls, root_cause};
pub use cooldown::retry_after;
pub use dns::use_built_in_resolvers;
pub use file_lock::FileLock;
pub use files::{Root, SMALL_FILE, read_given};
pub use metadata_client::{Pace, Service};
pub use replace::{WriteError, replace_files};
pub use tape::{Capture, Tape};
pub use units::{Unit, UnitLine};

use crate::model::Failure;

#[derive(Debug)]
pub struct World {
    pub root: Root,
    pub tape: Tape,
    offline: bool,
    cooldowns: cooldown::Cooldowns,
    drive_is_busy: std::sync::Arc<AtomicBool>,
    api_requests: AtomicU64,
    /// What to say if the latest request to an API is given up.
    api_silence: std::sync::Mutex<Option<Failure>>,
}

impl World {
    pub fn new(root: Root, tape: Tape, offline: bool) -> Self {
        Self {
            root,
            tape,
            offline,
            cooldowns: Default::default(),
            drive_is_busy: Default::default(),
            api_requests: AtomicU64::new(0),
            api_silence: Default::default(),
        }
    }

    /// Everything that sends a packet asks this first.
    pub fn may_send(&self) -> Result<(), Failure> {
        if self.offline || self.tape.is_replaying() {
            Err(Failure::Absent("not asked: offline".into()))
        } else {
            Ok(())
        }
    }

    /// Like `may_send`, but a replay may go on, to read what was recorded.
    pub fn may_read_network(&self) -> Result<(), Failure> {
        self.tape.observe_now("network", || self.may_send())
    }

    /// How many requests have gone to a cloud's API.
    pub fn api_requests(&self) -> u64 {
        self.api_requests.load(Ordering::Relaxed)
    }

    /// The failure for an API call that was still waiting when its time ran out.
    pub fn api_silence(&self) -> Failure {
        lock(&self.api_silence).clone().unwrap_or_else(Failure::silent)
    }

    /// Trimmed text of a small file under the root that holds no secret.
    pub fn text(&self, path: &str) -> Result<String, Failure> {
        self.file(path, SMALL_FILE, |bytes| {
            Ok(String::from_utf8_lossy(bytes).trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}').to_owned())
        })
    }

    /// What `digest` keeps of a file under the root.
    pub fn file<T: tape::Recordable>(
        &self,
        path: &str,
        limit: u64,
        digest: impl FnOnce(&[u8]) -> Result<T, String>,
    ) -> Result<T, Failure> {
        self.tape.observe_now(&format!("file {path}"), || {
            digest(&self.root.read(path, limit)?).map_err(|why| Failure::Fatal(format!("{path}: {why}")))
        })
    }

    /// The names in a folder under the root that pass `wanted`, sorted.
    pub fn folder(&self, path: &str, wanted: impl Fn(&str) -> bool) -> Vec<String> {
        let list = || Ok(self.root.list(path).into_iter().filter(|name| wanted(name)).collect());
        self.tape.observe_now(&format!("folder {path}"), list).unwrap_or_default()
    }

    /// An environment variable, unless it is empty. It is never recorded, since it may be a secret.
    pub fn variable(&self, name: &str) -> Option<String> {
        std::env::var(name).ok().filter(|value| !value.is_empty() && !self.tape.is_replaying())
    }

    pub fn hostname(&self) -> Option<String> {
        let from_file = |path| String::from_utf8(self.root.read(path, SMALL_FILE).ok()?).ok();
        let first_name = |text: String| {
            text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#')).map(str::to_owned)
        };
        let read = || {
            let under_root = ["/proc/sys/kernel/hostname", "/etc/hostname"]
                .into_iter()
                .find_map(|path| first_name(from_file(path)?));
            Ok(under_root.or_else(|| nix::unistd::gethostname().ok()?.into_string().ok()))
        };
        self.tape.observe_now("hostname", read).ok().flatten()
    }
}

/// Locks a mutex whose data stays sound even if a holder panicked.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
