//! Credentials that a cloud has refused. Each failed login counts towards locking the account, so they are
//! tried only once in each refresh period.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use tokio::time::Instant;

use super::ApiError;
use crate::host::lock;

/// Tells one set of credentials from another, without holding them.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Fingerprint(Vec<u8>);

impl Fingerprint {
    pub fn of(parts: &[&str]) -> Self {
        Self(digest(&SHA256, format!("{parts:?}").as_bytes()).as_ref().to_vec())
    }
}

impl std::fmt::Debug for Fingerprint {
    /// A weak password could be guessed from it.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("[secret]")
    }
}

#[derive(Debug)]
pub(super) struct Refusals {
    period: Duration,
    /// When each was refused, and how.
    refused: Mutex<BTreeMap<Fingerprint, (Instant, ApiError)>>,
}

impl Refusals {
    pub fn new(period: Duration) -> Self {
        Self { period, refused: Mutex::default() }
    }

    /// Fails, as the server did, until the period is over.
    pub fn check(&self, credentials: &Fingerprint) -> Result<(), ApiError> {
        let mut refused = lock(&self.refused);
        refused.retain(|_, (at, _)| at.elapsed() < self.period);
        refused.get(credentials).map_or(Ok(()), |(_, error)| Err(error.clone()))
    }

    pub fn record(&self, credentials: &Fingerprint, error: &ApiError) {
        lock(&self.refused).insert(credentials.clone(), (Instant::now(), error.clone()));
    }

    pub fn clear(&self) {
        lock(&self.refused).clear();
    }

    pub fn copy_from(&self, earlier: &Self) {
        let refused = lock(&earlier.refused).clone();
        *lock(&self.refused) = refused;
    }
}
