//! What is remembered of one Node.

use std::sync::Arc;
use std::time::Instant;

use super::lookup::Ids;
use super::{Answers, Lookup, Rules};
use crate::node::duties::lifecycle::{CONTRADICTED, Evidence};
use crate::node::report::Reported;
use crate::node::writes::WriteHistory;
use crate::node::{FindingKind, Node, Op, Withheld};

pub struct Tracked {
    /// The latest version, which may be newer than the watch's.
    pub node: Arc<Node>,
    /// A control-plane Node outside `node-selector` is only counted.
    pub is_selected: bool,
    pub ids: Ids,
    pub first_seen: Instant,
    pub readiness_changed: Option<Instant>,
    /// The cloud has shown its VM to this leader.
    pub vm_was_found: bool,
    pub evidence: Evidence,
    pub(in crate::node) writes: WriteHistory,
    pub(in crate::node) reported: Reported,
    /// What a dry run would have done so far, and the Node after that, so that it goes on to the next action.
    dry_run: Option<(Vec<Op>, Box<Node>)>,
    /// As last reported.
    pub findings: Vec<FindingKind>,
    pub withheld: Option<Withheld>,
}

impl Tracked {
    pub fn new(node: Arc<Node>, ids: Ids, now: Instant) -> Self {
        Self {
            node,
            is_selected: true,
            ids,
            first_seen: now,
            readiness_changed: None,
            vm_was_found: false,
            evidence: Evidence::default(),
            writes: WriteHistory::default(),
            reported: Reported::default(),
            dry_run: None,
            findings: Vec::new(),
            withheld: None,
        }
    }

    /// Takes a later version of the same Node.
    pub fn update(&mut self, node: Arc<Node>, ids: Ids, now: Instant) {
        if node.ready != self.node.ready {
            self.readiness_changed = Some(now);
            self.evidence.confirmation = None;
        }
        // From here on the annotation holds it, and whoever removes that ends it.
        self.evidence.is_contradicted &= node.annotation(CONTRADICTED).is_none();
        (self.node, self.ids) = (node, ids);
        if self.dry_run.is_some() {
            self.pretend(Vec::new());
        }
    }

    /// The Node that the duties are to judge.
    pub fn view(&self) -> &Node {
        self.dry_run.as_ref().map_or(&self.node, |(_, node)| node)
    }

    pub fn lookup<'a>(&'a self, answers: &'a Answers, rules: &Rules) -> Lookup<'a> {
        Lookup::new(self.view(), &self.ids, answers, rules)
    }

    pub fn pretend(&mut self, new: Vec<Op>) {
        let (mut ops, mut node) =
            (self.dry_run.take().map(|(ops, _)| ops).unwrap_or_default(), Node::clone(&self.node));
        ops.retain(|old| new.iter().all(|op| op.subject() != old.subject()));
        ops.extend(new);
        ops.iter().for_each(|op| op.apply(&mut node));
        self.dry_run = Some((ops, Box::new(node)));
    }
}
