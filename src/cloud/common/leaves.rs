//! Reading the documents of a metadata service, and asking for none twice.

use std::collections::BTreeMap;
use std::sync::Mutex;

use futures_util::future::join_all;
use serde_json::Value;

use super::document::{Documents, Shape};
use crate::cloud::{Setup, Visit};
use crate::model::{Failure, Trust};
use crate::world::{Service, lock};

#[derive(Debug, Clone, Copy)]
pub struct Leaf {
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

/// A 404 is kept as `None`.
type Held = BTreeMap<&'static str, Option<Value>>;

pub struct LeafReader {
    leaves: Vec<Leaf>,
    /// The round, and what has been read for it.
    held: Mutex<(u64, Held)>,
}

impl LeafReader {
    pub fn new(leaves: Vec<Leaf>) -> Self {
        Self { leaves, held: Mutex::default() }
    }

    /// Reads what this round still lacks: side by side, or on a refresh one after another.
    /// `Ok(Some(_))` tells why a leaf is missing from an answer that is usable without it.
    pub async fn fetch(&self, setup: &Setup, service: &Service, visit: &Visit) -> Result<Option<Failure>, Failure> {
        let missing = self.missing_in(visit);
        let mut failures = Vec::new();
        if visit.pace.leisurely {
            for leaf in missing {
                if let Err(failure) = self.fetch_one(setup, service, visit, leaf).await {
                    failures.push(failure);
                    break;
                }
            }
        } else {
            let results = join_all(missing.into_iter().map(|leaf| self.fetch_one(setup, service, visit, leaf))).await;
            failures.extend(results.into_iter().filter_map(Result::err));
        }
        // A server that is struggling sets the pace of the next attempt, not a refused connection beside it.
        let failure = failures.into_iter().min_by_key(|failure| matches!(failure, Failure::Unreachable(_)));
        match failure {
            Some(failure) if self.documents().is_none() => Err(failure),
            gap => Ok(gap),
        }
    }

    /// What has been read, once that says whose it is.
    pub fn documents(&self) -> Option<Documents> {
        let (_, held) = &*lock(&self.held);
        let identified = self.leaves.iter().all(|leaf| leaf.role != Role::Identifies || held.contains_key(leaf.path));
        identified.then(|| held.iter().filter_map(|(path, value)| Some(((*path).to_owned(), value.clone()?))).collect())
    }

    pub fn is_from(&self, visit: &Visit) -> bool {
        lock(&self.held).0 == visit.round
    }

    /// For when what was read turned out to be no answer.
    pub fn forget(&self) {
        lock(&self.held).1.clear();
    }

    fn missing_in(&self, visit: &Visit) -> Vec<Leaf> {
        let (round, held) = &mut *lock(&self.held);
        if *round != visit.round {
            *round = visit.round;
            let stays = |path: &str| self.leaves.iter().any(|leaf| leaf.path == path && leaf.role == Role::Stays);
            held.retain(|path, _| stays(path) && !visit.addresses_changed);
        }
        self.leaves.iter().filter(|leaf| !held.contains_key(leaf.path)).copied().collect()
    }

    async fn fetch_one(&self, setup: &Setup, service: &Service, visit: &Visit, leaf: Leaf) -> Result<(), Failure> {
        let digest = |bytes: &[u8]| leaf.shape.digest(bytes, &setup.settings.node.wanted_tags());
        let value = match setup.world.get_metadata(service, leaf.path, leaf.shape.limit(), &visit.pace, digest).await? {
            // A service answers 404 until it has been told of the instance.
            None if leaf.role == Role::Identifies => {
                return Err(Failure::retry(format!("{}: answered 404 Not Found", service.url(leaf.path))));
            }
            value => value,
        };
        lock(&self.held).1.insert(leaf.path, value);
        Ok(())
    }
}

/// A service that the operator named is believed. One that was searched for may be an outer VM's.
pub fn trust(setup: &Setup) -> Trust {
    if setup.settings.metadata_url.is_some() { Trust::Direct } else { Trust::Overheard }
}
