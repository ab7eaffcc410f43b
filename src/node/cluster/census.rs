//! What stands in for proof on a cloud that can give none: whether the credentials still see the other VMs.

use std::time::{Duration, Instant};

use super::{Answers, Cluster};
use crate::node::duties::lifecycle::is_kept_on_purpose;
use crate::node::{Ready, Withheld};

/// A count takes time in proportion to the cluster, so the Nodes that wait share one.
const SHARED_FOR: Duration = Duration::from_secs(2);
const FEW: usize = 3;

#[derive(Debug, Clone, Copy, Default)]
pub struct Census {
    own_nodes: usize,
    /// Missed by id, by the credentials that saw them, and not kept on purpose.
    unseen_nodes: usize,
    sees_a_ready_nodes_vm: bool,
    misses_a_ready_nodes_vm: bool,
    /// The latest listing lacks a VM that has not been asked for since.
    pub is_incomplete: bool,
}

impl Census {
    pub fn objection(&self) -> Option<Withheld> {
        if !self.sees_a_ready_nodes_vm || self.misses_a_ready_nodes_vm {
            Some(Withheld::BlindCredentials)
        } else {
            (self.unseen_nodes > FEW && self.unseen_nodes * 10 > self.own_nodes).then_some(Withheld::TooMany)
        }
    }
}

impl Cluster {
    pub(in crate::node) fn census(&self, answers: &Answers, now: Instant, must_be_exact: bool) -> Census {
        let shared_for = SHARED_FOR.min(self.rules.settings.cluster.confirm_for / 4);
        if let Some((census, _)) = self.census.get().filter(|(_, time)| !must_be_exact && now - *time < shared_for) {
            return census;
        }
        let (mut census, listing_began) = (Census::default(), answers.latest_listing().map(|(began, _)| began));
        for tracked in self.nodes.values().filter(|tracked| tracked.is_selected) {
            let (node, lookup) = (tracked.view(), tracked.lookup(answers, &self.rules));
            if lookup.is_foreign() {
                continue;
            }
            let (is_ready, is_missed) = (node.ready == Ready::True, lookup.was_seen(node));
            let is_current = lookup.is_listed || (lookup.answered.is_some() && lookup.answered >= listing_began);
            census.own_nodes += 1;
            census.unseen_nodes += usize::from(is_missed && !is_kept_on_purpose(node, &self.rules));
            census.misses_a_ready_nodes_vm |= is_ready && is_missed;
            census.sees_a_ready_nodes_vm |=
                is_ready && lookup.running().is_some() && (is_current || lookup.fault.is_none());
            census.is_incomplete |= !is_current
                && lookup.fault.is_none()
                && (lookup.is_pending() || lookup.instance().is_some_and(|it| it.exists()));
        }
        self.census.set(Some((census, now)));
        census
    }
}
