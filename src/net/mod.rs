//! Everything that sends a packet to a cloud: HTTP, DHCP and DNS.

mod api_client;
mod api_error;
pub mod backoff;
mod cooldown;
pub mod dhcp;
mod dns;
mod login;
pub mod logout;
mod metadata_client;
pub mod proxy;
mod refusals;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use api_client::{ApiClient, Reply, Request, Tls, root_cause};
pub use api_client::{ClientCertificate, Thumbprint, private_key};
pub use api_error::ApiError;
pub use cooldown::retry_after;
pub use dns::use_built_in_resolvers;
pub use login::{FirstRequest, SharedLogin};
pub use metadata_client::{Requests, Service};

use crate::host::{Host, lock};
use crate::model::Failure;

#[derive(Debug)]
pub struct Net {
    host: Arc<Host>,
    offline: bool,
    cooldowns: cooldown::Cooldowns,
    refusals: refusals::Refusals,
    api_requests: AtomicU64,
    /// What to say if the latest request to an API is given up.
    api_silence: Mutex<Option<String>>,
}

impl Net {
    pub fn new(host: Arc<Host>, offline: bool, refresh: Duration) -> Self {
        Self {
            host,
            offline,
            cooldowns: Default::default(),
            refusals: refusals::Refusals::new(refresh),
            api_requests: Default::default(),
            api_silence: Default::default(),
        }
    }

    /// For when the settings are read again: that is no reason to try a refused password again.
    pub fn keep_refusals_of(&self, earlier: &Self) {
        self.refusals.copy_from(&earlier.refusals);
    }

    /// For when the credentials' files have changed.
    pub fn forget_refusals(&self) {
        self.refusals.clear();
    }

    /// Everything that sends a packet asks this first.
    pub fn may_send(&self) -> Result<(), Failure> {
        if self.offline || self.host.recorder.is_replaying() {
            Err(Failure::Absent("not asked: offline".into()))
        } else {
            Ok(())
        }
    }

    /// Like `may_send`, but a replay may go on, to read what was recorded.
    pub fn may_read_network(&self) -> Result<(), Failure> {
        self.host.recorder.observe_now("network", || self.may_send())
    }

    /// How many requests have gone to a cloud's API.
    pub fn api_requests(&self) -> u64 {
        self.api_requests.load(Ordering::Relaxed)
    }

    /// The error for an API call that was still waiting when its time ran out.
    pub fn api_silence(&self) -> ApiError {
        ApiError::timeout(lock(&self.api_silence).clone().unwrap_or_else(|| Failure::silent().to_string()))
    }
}
