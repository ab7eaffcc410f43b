//! The agent's view: one Node, which other agents on the machine may be writing too.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use super::report::{Condition, Reported};
use super::writes::WriteHistory;
use super::{Desired, Message, Node, Options, Plan, Request, Step, Write, WriteError, WriteKind, plan};

/// Which of the work is this agent's.
#[derive(Debug, Clone, Copy, Default)]
pub struct Locks {
    /// The provider ID and the labels.
    pub syncs: bool,
    /// The addresses and the taint.
    pub initializes: bool,
    /// A unit has the labels, but one that is not working must not leave a new Node tainted.
    pub stands_in_for_unit: bool,
}

/// How the Node compares, after a step.
#[derive(Debug, Default)]
pub struct Progress {
    /// Nothing remains to be written.
    pub in_sync: bool,
    /// The version that was compared.
    pub node: Arc<Node>,
    pub problem: Option<String>,
    pub foreign_labels: BTreeSet<String>,
    pub open_differences: usize,
    pub new_differences: usize,
}

#[derive(Default)]
pub struct OwnNode {
    node: Arc<Node>,
    takes_any_version: bool,
    writes: WriteHistory,
    differences: Reported,
    notices: Reported,
}

impl OwnNode {
    /// Takes a version of the Node, and gives the latest that is known.
    pub fn observe(&mut self, node: Arc<Node>) -> &Node {
        if node.metadata.uid != self.node.metadata.uid {
            *self = Self { node, ..Self::default() };
        } else if std::mem::take(&mut self.takes_any_version) || !node.is_no_newer_than(&self.node) {
            self.node = node;
        }
        &self.node
    }

    /// After a new list the next version counts, even if it has gone back, as after a restore of etcd.
    pub fn forget_version(&mut self) {
        self.takes_any_version = true;
    }

    /// `locks` is `None` in a dry run.
    pub fn reconcile(
        &mut self,
        desired: &Desired,
        options: &Options,
        locks: Option<Locks>,
        now: Instant,
    ) -> (Step, Progress) {
        let node = self.node.clone();
        let options = Options { written_addresses: self.writes.written_addresses.clone(), ..options.clone() };
        let mut plan = plan(&node, desired, &options);
        let in_sync = plan.refusal.is_none() && plan.edits.is_empty();
        let (mut step, mut notices, mut problems) = (Step::default(), Vec::new(), Vec::from_iter(plan.refusal.take()));
        let writer = locks.filter(|_| !node.is_paused());
        if let Some(locks) = writer {
            keep_ours(&mut plan, locks);
            let choice = self.writes.choose(std::mem::take(&mut plan.edits), false, now);
            (step.request, step.wake) = (choice.write.map(|write| Request::Write(node, write)), choice.wake);
            problems.extend(choice.problems);
            step.messages.extend((!choice.is_busy).then(|| self.writes.event()).flatten());
        } else if let Some(why) = node.why_not_to_write(locks.is_none()) {
            notices.push(Message::info(format!("{why}: nothing is written")));
            let changes = plan.edits.iter().flat_map(|edit| edit.describe(&node));
            notices.extend(changes.map(|change| Message::info(format!("{why}: would {change}"))));
        }
        notices.extend(problems.iter().map(Message::warning));
        step.messages.extend(self.notices.news(notices.into_iter().map(Condition::from).collect(), false, now));

        // The agent that holds the locks reports them.
        plan.differences.retain(|_| writer.is_none_or(|locks| locks.syncs || locks.initializes));
        let open_differences = plan.differences.len();
        let conditions = plan.differences.into_iter().map(|difference| {
            let message = Message::warning(&difference.message).with_event("NodeDiffers");
            Condition::new(difference.subject, &difference.message, message)
        });
        let news = self.differences.news(conditions.collect(), writer.is_some(), now);
        let (problem, new_differences) = (problems.into_iter().next(), news.len());
        step.messages.extend(news);
        let (node, foreign_labels) = (self.node.clone(), plan.foreign_labels);
        (step, Progress { in_sync, node, problem, foreign_labels, open_differences, new_differences })
    }

    /// Takes the result of a step's write to `node`.
    pub fn wrote(&mut self, node: &Node, write: &Write, error: Option<&WriteError>, now: Instant) -> Vec<Message> {
        match error {
            None => return self.writes.succeeded(node, write, now),
            Some(error) => self.writes.failed(write, error, now),
        }
        Vec::new()
    }
}

fn keep_ours(plan: &mut Plan, Locks { syncs, initializes, stands_in_for_unit }: Locks) {
    let (labelled, stands_in, mut waits_for_another) = (plan.labelled, initializes && stands_in_for_unit, false);
    plan.edits.retain(|edit| {
        let is_ours = match edit.kind {
            WriteKind::ProviderId => syncs || stands_in,
            WriteKind::Labels => syncs || (stands_in && !labelled),
            WriteKind::Taint => initializes && !waits_for_another,
            _ => initializes,
        };
        // The other agent may want other labels than we do.
        waits_for_another |= !is_ours && (edit.kind != WriteKind::Labels || !labelled);
        is_ours
    });
}
