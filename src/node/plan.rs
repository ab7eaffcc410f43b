//! What to write so that one Node says what is desired.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::NodeAddress;

use super::duties::{self, refusal};
use super::{Desired, Edit, Node, Op, WriteKind};

/// How far to go in changing a Node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    pub initialize: bool,
    pub overwrite_labels: bool,
    pub writer: Writer,
    /// What we last gave the Node after it was initialised.
    pub written_addresses: Option<Vec<NodeAddress>>,
}

/// Each keeps its own record of labels.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Writer {
    #[default]
    Agent,
    /// `restricted` are the keys that it is to set, though a kubelet may not.
    Controller { restricted: BTreeSet<String> },
}

#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    /// Why this is not our Node. If set, all else is empty.
    pub refusal: Option<String>,
    /// In the order in which to make them.
    pub edits: Vec<Edit>,
    pub differences: Vec<Difference>,
    /// Wanted labels that hold another value, which stays.
    pub foreign_labels: BTreeSet<String>,
    /// Some agent has been here: the Node has a record of managed labels.
    pub labelled: bool,
}

/// Something that is not as we would have it, and is left alone.
#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    pub subject: String,
    pub message: String,
    /// A label or the provider ID holds another value.
    pub is_in_a_value: bool,
}

impl Plan {
    pub(super) fn edit(&mut self, kind: WriteKind, ops: Vec<Op>) {
        self.edits.extend((!ops.is_empty()).then_some(Edit { kind, ops, action: None }));
    }

    pub(super) fn differ(&mut self, subject: &str, rest: String) {
        self.differences.push(Difference::new(subject, rest));
    }

    pub(super) fn differ_in_value(&mut self, subject: &str, rest: String) {
        self.differences.push(Difference { is_in_a_value: true, ..Difference::new(subject, rest) });
    }
}

impl Difference {
    fn new(subject: &str, rest: String) -> Self {
        Self { subject: subject.to_owned(), message: format!("{subject} {rest}"), is_in_a_value: false }
    }
}

pub fn plan(node: &Node, desired: &Desired, options: &Options) -> Plan {
    let mut plan = Plan { refusal: refusal(node, desired), ..Plan::default() };
    if plan.refusal.is_none() {
        duties::ALL.iter().for_each(|duty| (duty.plan)(&mut plan, node, desired, options));
    }
    plan
}
