//! Obeying `Retry-After`, across attempts and refreshes.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use hyper::header::{DATE, HeaderMap, RETRY_AFTER};
use tokio::time::Instant;

use crate::host::lock;
use crate::model::Failure;

/// A mistaken header must not silence a source for days.
const LONGEST: Duration = Duration::from_secs(3600);

/// For each server that asked for a pause: until when, and its words.
#[derive(Debug, Default)]
pub(super) struct Cooldowns(Mutex<BTreeMap<String, (Instant, String)>>);

impl Cooldowns {
    /// Fails, as the server did, while it is to be left alone.
    pub fn check(&self, server: &str) -> Result<(), Failure> {
        let mut servers = lock(&self.0);
        servers.retain(|_, (until, _)| *until > Instant::now());
        servers.get(server).map_or(Ok(()), |(until, why)| {
            Err(Failure::Retry { why: why.clone(), after: Some(*until - Instant::now()) })
        })
    }

    /// The failure for a server that is busy or broken, which starts a pause if it asked for one.
    pub fn busy(&self, server: &str, why: String, after: Option<Duration>) -> Failure {
        let after = after.map(|after| after.min(LONGEST));
        if let Some(after) = after {
            lock(&self.0).insert(server.to_owned(), (Instant::now() + after, why.clone()));
        }
        Failure::Retry { why, after }
    }
}

pub(super) fn server_time(headers: &HeaderMap) -> Option<SystemTime> {
    httpdate::parse_http_date(headers.get(DATE)?.to_str().ok()?).ok()
}

pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until_date = || {
        httpdate::parse_http_date(value).ok()?.duration_since(server_time(headers).unwrap_or_else(SystemTime::now)).ok()
    };
    value.parse().ok().map(Duration::from_secs).or_else(until_date)
}
