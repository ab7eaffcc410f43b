//! Says each thing once: in the log, as an Event and in the counters.

use std::collections::BTreeSet;

use serde_json::json;
use tokio::time::Instant;

use super::api::Api;
use super::backoff::Damper;
use super::plan::{Change, Difference};
use super::{Node, Status};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Notice {
    Info(String),
    Warning(String),
}

pub struct Reporter<'a> {
    api: &'a Api,
    pub status: Status,
    notices: BTreeSet<Notice>,
    differences: BTreeSet<Difference>,
    /// Others can make a difference come and go as fast as they like.
    damper: Damper,
    events_fail: bool,
}

impl<'a> Reporter<'a> {
    pub fn new(api: &'a Api) -> Self {
        Self {
            api,
            status: Status::default(),
            notices: BTreeSet::new(),
            differences: BTreeSet::new(),
            damper: Damper::default(),
            events_fail: false,
        }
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

    pub fn count_write(&mut self, kind: &'static str, result: &'static str) {
        *self.status.writes.entry((kind, result)).or_default() += 1;
    }

    pub async fn changes(&mut self, node: &Node, changes: &[Change]) {
        for change in changes {
            tracing::info!("Node {}: {change}", node.metadata.name);
            self.status.changes += 1;
        }
        for change in changes {
            self.event(node, "Normal", "NodeUpdated", &change.to_string()).await;
        }
    }

    /// Takes all differences that exist now, and reports the new ones.
    pub async fn differences(&mut self, node: &Node, all: &[Difference], may_write: bool) {
        let known = std::mem::replace(&mut self.differences, all.iter().cloned().collect());
        for difference in all.iter().filter(|d| !known.contains(d)) {
            tracing::warn!("Node {}: {}", node.metadata.name, difference.message);
            self.status.differences += 1;
            let (acts, now) = (std::slice::from_ref(&difference.subject), Instant::now());
            if may_write && self.damper.due(acts, now) <= now {
                self.damper.record(acts, now);
                self.event(node, "Warning", "NodeDiffers", &difference.message).await;
            }
        }
    }

    /// An Event is a courtesy: it is tried once.
    async fn event(&mut self, node: &Node, kind: &str, reason: &str, message: &str) {
        let name = &node.metadata.name;
        let now = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let event = json!({
            "metadata": {"generateName": "nodemeta-"},
            // Every version of `kubectl describe node` finds the name as uid, as the kubelet sends it.
            "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": name, "uid": name},
            "type": kind,
            "reason": reason,
            "message": message,
            "source": {"component": "nodemeta", "host": name},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        let result = self.api.create_event(&event).await;
        self.count_write("event", if result.is_ok() { "ok" } else { "error" });
        if let (Err(error), false) = (&result, self.events_fail) {
            tracing::warn!("cannot create an Event: {error}");
        }
        self.events_fail = result.is_err();
    }
}
