//! Reading the documents of a metadata service, and asking for none twice.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::Value;

use super::document::{Documents, Shape};
use crate::cloud::{Attempt, CloudContext};
use crate::host::lock;
use crate::model::{Failure, Field, Scope, Trust};
use crate::net::Service;

#[derive(Debug, Clone, Copy)]
pub struct Entry {
    pub path: &'static str,
    pub shape: Shape,
    pub role: Role,
    /// It is read only if one of these is wanted. With none, it is always read.
    pub only_for: &'static [Field],
}

impl Entry {
    fn is_in(&self, scope: Scope) -> bool {
        self.only_for.is_empty() || scope.has_any(self.only_for)
    }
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

#[derive(Default)]
struct Held {
    round: u64,
    /// A 404 is kept as `None`.
    documents: BTreeMap<&'static str, Option<Value>>,
    /// Those of the documents that come from an earlier round.
    carried_over: Vec<&'static str>,
    /// The identifying document that those came with.
    owner: Option<Value>,
}

pub struct ServiceReader {
    entries: Vec<Entry>,
    rereads_empty: bool,
    held: Mutex<Held>,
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
        self.begin_round(attempt);
        let mut failures = Vec::new();
        // An answer about another instance than before makes more of them missing.
        while let missing = self.missing(attempt)
            && let (Some(first), true) = (missing.first(), failures.is_empty())
        {
            let now = if attempt.requests.is_refresh { std::slice::from_ref(first) } else { &missing };
            let results = tokio::select! {
                results = join_all(now.iter().map(|entry| self.fetch_one(context, service, attempt, *entry))) => results,
                never = self.probe(context, service, attempt) => match never {},
            };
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
        let held = &lock(&self.held).documents;
        let read = held.iter().filter_map(|(path, value)| Some(((*path).to_owned(), value.clone()?)));
        self.paths(Role::Identifies).all(|path| held.contains_key(path)).then(|| read.collect())
    }

    pub fn is_from(&self, attempt: &Attempt) -> bool {
        lock(&self.held).round == attempt.round
    }

    /// For when what was read turned out to be no answer.
    pub fn forget(&self) {
        lock(&self.held).documents.clear();
    }

    fn paths(&self, role: Role) -> impl Iterator<Item = &'static str> {
        self.entries.iter().filter(move |entry| entry.role == role).map(|entry| entry.path)
    }

    fn begin_round(&self, attempt: &Attempt) {
        let Held { round, documents, carried_over, .. } = &mut *lock(&self.held);
        if std::mem::replace(round, attempt.round) != attempt.round {
            let is_identified = self.paths(Role::Identifies).all(|path| documents.contains_key(path));
            documents.retain(|path, value| {
                let stays = self.paths(Role::Stays).any(|stays| stays == *path) && !attempt.addresses_changed;
                stays && (is_identified || carried_over.contains(path)) && !self.may_be_unwritten(value)
            });
            *carried_over = documents.keys().copied().collect();
        }
    }

    fn missing(&self, attempt: &Attempt) -> Vec<Entry> {
        let held = &lock(&self.held).documents;
        let is_wanted = |entry: &&Entry| entry.is_in(attempt.scope);
        self.entries.iter().filter(is_wanted).filter(|entry| !held.contains_key(entry.path)).copied().collect()
    }

    /// A service that has begun to answer is waited for. Where few requests are sent and all are slow, one more tells
    /// that from a dead service, so that a snapshot does not win where a full round would have had the live value.
    async fn probe(&self, context: &CloudContext, service: &Service, attempt: &Attempt) -> Infallible {
        tokio::time::sleep(context.settings.live_wait / 2).await;
        let left_out = self.entries.iter().find(|entry| !entry.is_in(attempt.scope));
        if let Some(entry) = left_out.filter(|_| !attempt.requests.is_answering()) {
            self.fetch_one(context, service, attempt, *entry).await.ok();
        }
        std::future::pending().await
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
        let Held { documents, carried_over, owner, .. } = &mut *lock(&self.held);
        if entry.role == Role::Identifies && std::mem::replace(owner, value.clone()) != value {
            carried_over.drain(..).for_each(|path| _ = documents.remove(path));
        }
        documents.insert(entry.path, value);
        Ok(())
    }
}

/// A service that the operator named is trusted. One that was searched for may be an outer VM's.
pub fn trust(context: &CloudContext) -> Trust {
    if context.settings.metadata_url.is_some() { Trust::Direct } else { Trust::Unverified }
}
