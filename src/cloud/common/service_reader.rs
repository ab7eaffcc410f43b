//! Reading the documents of a metadata service, and asking for none twice.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::Value;

use super::document::{Documents, Shape};
use crate::cloud::{Attempt, CloudContext};
use crate::host::lock;
use crate::model::{Failure, Trust};
use crate::net::Service;

#[derive(Debug, Clone, Copy)]
pub struct Entry {
    pub path: &'static str,
    pub shape: Shape,
    pub role: Role,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Says whose metadata this is. Without it there is no answer.
    Identifies,
    /// Can change while the machine runs.
    Changes,
    /// Changes only together with this machine's addresses, or not at all.
    Stays,
}

/// Ample for a service to finish writing a file.
const REWRITE_TIME: Duration = Duration::from_millis(100);

/// A 404 is kept as `None`.
type Held = BTreeMap<&'static str, Option<Value>>;

pub struct ServiceReader {
    entries: Vec<Entry>,
    rereads_empty: bool,
    /// The round, and what has been read for it.
    held: Mutex<(u64, Held)>,
}

impl ServiceReader {
    pub fn new(entries: Vec<Entry>) -> Self {
        Self { entries, rereads_empty: false, held: Mutex::default() }
    }

    /// For a service that rewrites its files in place, so that any of them can be empty for a moment.
    pub fn rereading_empty(self) -> Self {
        Self { rereads_empty: true, ..self }
    }

    /// Reads what this round has not read yet: side by side, or on a refresh one after another.
    /// `Ok(Some(_))` tells why a leaf is missing from an answer that is usable without it.
    pub async fn fetch(
        &self,
        context: &CloudContext,
        service: &Service,
        attempt: &Attempt,
    ) -> Result<Option<Failure>, Failure> {
        let missing = self.missing_in(attempt);
        let mut failures = Vec::new();
        if attempt.requests.is_refresh {
            for entry in missing {
                if let Err(failure) = self.fetch_one(context, service, attempt, entry).await {
                    failures.push(failure);
                    break;
                }
            }
        } else {
            let results =
                join_all(missing.into_iter().map(|entry| self.fetch_one(context, service, attempt, entry))).await;
            failures.extend(results.into_iter().filter_map(Result::err));
        }
        // A server that is struggling sets the pace of the next attempt, not a refused connection beside it.
        let failure = failures.into_iter().min_by_key(|failure| matches!(failure, Failure::Unreachable(_)));
        match failure {
            Some(failure) if self.documents().is_none() => Err(failure),
            incomplete => Ok(incomplete),
        }
    }

    /// What has been read, once that says whose it is.
    pub fn documents(&self) -> Option<Documents> {
        let (_, held) = &*lock(&self.held);
        let identified =
            self.entries.iter().all(|entry| entry.role != Role::Identifies || held.contains_key(entry.path));
        identified.then(|| held.iter().filter_map(|(path, value)| Some(((*path).to_owned(), value.clone()?))).collect())
    }

    pub fn is_from(&self, attempt: &Attempt) -> bool {
        lock(&self.held).0 == attempt.round
    }

    /// For when what was read turned out to be no answer.
    pub fn forget(&self) {
        lock(&self.held).1.clear();
    }

    fn missing_in(&self, attempt: &Attempt) -> Vec<Entry> {
        let (round, held) = &mut *lock(&self.held);
        if *round != attempt.round {
            *round = attempt.round;
            let stays = |path: &str| self.entries.iter().any(|entry| entry.path == path && entry.role == Role::Stays);
            held.retain(|path, value| stays(path) && !attempt.addresses_changed && !self.may_be_unwritten(value));
        }
        self.entries.iter().filter(|entry| !held.contains_key(entry.path)).copied().collect()
    }

    fn may_be_unwritten(&self, value: &Option<Value>) -> bool {
        self.rereads_empty && value.as_ref().is_some_and(|value| value == "")
    }

    async fn fetch_one(
        &self,
        context: &CloudContext,
        service: &Service,
        attempt: &Attempt,
        entry: Entry,
    ) -> Result<(), Failure> {
        let extract = |bytes: &[u8]| entry.shape.extract(bytes, &context.settings.node.wanted_tags());
        let get = || context.net.get_metadata(service, entry.path, entry.shape.limit(), &attempt.requests, extract);
        let mut value = get().await?;
        if self.may_be_unwritten(&value) {
            tokio::time::sleep(REWRITE_TIME).await;
            value = get().await?;
        }
        // A service answers 404 until it has been told of the instance.
        if value.is_none() && entry.role == Role::Identifies {
            return Err(Failure::retry(format!("{}: answered 404 Not Found", service.url(entry.path))));
        }
        lock(&self.held).1.insert(entry.path, value);
        Ok(())
    }
}

/// A service that the operator named is trusted. One that was searched for may be an outer VM's.
pub fn trust(context: &CloudContext) -> Trust {
    if context.settings.metadata_url.is_some() { Trust::Direct } else { Trust::Unverified }
}
