//! Says each thing once: in the log, as an Event and in the counters.

use std::collections::BTreeSet;

use tokio::sync::watch;
use tokio::time::Instant;

use super::damper::Damper;
use super::events::Events;
use super::plan::{Change, Difference};
use super::{Node, Status};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Notice {
    Info(String),
    Warning(String),
}

pub struct Reporter {
    events: Events,
    status: watch::Sender<Status>,
    notices: BTreeSet<Notice>,
    differences: BTreeSet<Difference>,
    /// Others can make a difference come and go as fast as they like.
    damper: Damper,
}

impl Reporter {
    pub fn new(events: Events, status: watch::Sender<Status>) -> Self {
        Self { events, status, notices: BTreeSet::new(), differences: BTreeSet::new(), damper: Damper::default() }
    }

    pub fn update(&self, change: impl FnOnce(&mut Status)) {
        self.status.send_if_modified(|status| {
            let before = status.clone();
            change(status);
            *status != before
        });
    }

    /// Takes all that holds now, and logs what did not hold before.
    pub fn notices(&mut self, notices: Vec<Notice>) {
        for notice in notices.iter().filter(|n| !self.notices.contains(n)) {
            match notice {
                Notice::Info(text) => tracing::info!("{text}"),
                Notice::Warning(text) => tracing::warn!("{text}"),
            }
        }
        self.notices = notices.into_iter().collect();
    }

    pub fn changes(&self, node: &Node, changes: &[Change]) {
        for change in changes {
            tracing::info!("Node {}: {change}", node.metadata.name);
            self.update(|status| status.changes += 1);
            self.events.add(&node.metadata.name, "Normal", "NodeUpdated", &change.to_string());
        }
    }

    /// Takes all differences that exist now, and reports the new ones.
    pub fn differences(&mut self, node: &Node, all: &[Difference], may_write: bool) {
        self.update(|status| status.open_differences = all.len() as u64);
        let known = std::mem::replace(&mut self.differences, all.iter().cloned().collect());
        for difference in all.iter().filter(|d| !known.contains(d)) {
            tracing::warn!("Node {}: {}", node.metadata.name, difference.message);
            self.update(|status| status.differences += 1);
            let (keys, now) = (std::slice::from_ref(&difference.subject), Instant::now());
            if may_write && self.damper.due(keys, now) <= now {
                self.damper.record(keys, now);
                self.events.add(&node.metadata.name, "Warning", "NodeDiffers", &difference.message);
            }
        }
    }
}
