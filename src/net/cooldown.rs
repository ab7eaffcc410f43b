//! Obeying `Retry-After`, across attempts and refreshes.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use hyper::header::{DATE, HeaderMap, RETRY_AFTER};
use tokio::time::Instant;

use super::ApiError;
use crate::host::lock;
use crate::model::Failure;

/// A mistaken header must not silence a source for days.
const LONGEST: Duration = Duration::from_secs(3600);

/// For each server that asked for a pause: until when, and its words.
#[derive(Debug, Default)]
pub(super) struct Cooldowns(Mutex<BTreeMap<String, (Instant, String)>>);

impl Cooldowns {
    /// Fails, as the server did, while it is to be left alone.
    pub fn check(&self, server: &str) -> Result<(), ApiError> {
        let mut servers = lock(&self.0);
        servers.retain(|_, (until, _)| *until > Instant::now());
        servers.get(server).map_or(Ok(()), |(until, why)| {
            Err(ApiError::RateLimited { message: why.clone(), retry_after: Some(*until - Instant::now()) })
        })
    }

    /// The failure for a server that is busy or broken, which starts a pause if it asked for one.
    pub fn busy(&self, server: &str, why: String, after: Option<Duration>) -> Failure {
        Failure::Retry { after: self.start(server, &why, after), why }
    }

    /// Starts the pause that a server asked for, and gives its length.
    pub fn start(&self, server: &str, why: &str, asked: Option<Duration>) -> Option<Duration> {
        let pause = asked?.min(LONGEST);
        lock(&self.0).insert(server.to_owned(), (Instant::now() + pause, why.to_owned()));
        Some(pause)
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
