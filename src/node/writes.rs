//! Which edits of one Node to send now, given how the earlier ones fared.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::NodeAddress;

use super::conflict_backoff::ConflictBackoff;
use super::time::keep_earlier;
use super::{Edit, Message, Node, Op, Write, WriteKind, doubling};
use crate::model::text::join;

const FIRST_WAIT_AFTER_CONFLICT: Duration = Duration::from_millis(5);
const FIRST_WAIT_AFTER_FAULT: Duration = Duration::from_millis(500);
const MAX_WAIT_AFTER_FAULT: Duration = Duration::from_secs(20);
/// A refusal lasts until someone changes the cluster's rules.
const MAX_WAIT_AFTER_REFUSAL: Duration = Duration::from_secs(300);
/// A shorter wait for a repeat is not worth a warning.
const NOTABLE_WAIT: Duration = Duration::from_secs(10);

#[derive(Debug, Clone)]
pub struct WriteError {
    /// The HTTP status, if there was an answer.
    pub code: Option<u16>,
    pub message: String,
}

impl WriteError {
    /// The Node has changed or gone since it was read. That is no fault.
    pub fn is_conflict(&self) -> bool {
        matches!(self.code, Some(404 | 409))
    }

    fn is_refusal(&self) -> bool {
        matches!(self.code, Some(400 | 403 | 422))
    }
}

#[derive(Debug, Default)]
pub(super) struct WriteHistory {
    repeats: ConflictBackoff,
    failures: BTreeMap<WriteKind, Failure>,
    /// A merged write was refused, perhaps for just one of its parts.
    sends_one_kind_at_a_time: bool,
    /// Changes that are logged, and wait to share one Event.
    changes: Vec<String>,
    pub written_addresses: Option<Vec<NodeAddress>>,
}

#[derive(Debug)]
struct Failure {
    count: u32,
    retry_at: Instant,
    /// `None` for a conflict.
    message: Option<String>,
}

#[derive(Debug, Default)]
pub(super) struct Choice {
    pub write: Option<Write>,
    /// A write is about to be made, so this is no time to report differences.
    pub is_busy: bool,
    pub wake: Option<Instant>,
    pub problems: Vec<String>,
}

impl WriteHistory {
    /// While `is_waiting`, an edit that has failed may be missing only for now.
    pub fn choose(&mut self, edits: Vec<Edit>, is_waiting: bool, now: Instant) -> Choice {
        self.repeats.forget_old(now);
        self.failures.retain(|kind, _| is_waiting || edits.iter().any(|edit| edit.kind == *kind));
        self.sends_one_kind_at_a_time &= !edits.is_empty();
        let (mut choice, mut due_edits, mut is_unfinished) = (Choice::default(), Vec::new(), false);
        for edit in edits {
            // The taint keeps pods away until everything before it has been written once.
            if edit.kind == WriteKind::Taint && is_unfinished {
                continue;
            }
            let (failure, repeat_at) = (self.failures.get(&edit.kind), self.repeats.due(&edit.changes(), now));
            choice.problems.extend(failure.and_then(|failure| failure.message.clone()));
            let due = failure.map_or(repeat_at, |failure| failure.retry_at.max(repeat_at));
            if due <= now {
                due_edits.push(edit);
                continue;
            }
            is_unfinished |= failure.is_some();
            choice.is_busy |= failure.is_some_and(|failure| failure.message.is_none());
            keep_earlier(&mut choice.wake, due);
            if repeat_at > now + NOTABLE_WAIT {
                choice.problems.push(format!(
                    "another writer keeps undoing our change of {}, so repairs are slowing down; stop that writer, \
                     or see skip-label and publish",
                    edit.subjects()
                ));
            }
        }
        due_edits.truncate(if self.sends_one_kind_at_a_time { 1 } else { usize::MAX });
        choice.write = Write::merging(due_edits);
        choice.is_busy |= choice.write.is_some();
        choice.problems.dedup();
        choice
    }

    /// `node` is the version that was written to.
    pub fn succeeded(&mut self, node: &Node, write: &Write, now: Instant) -> Vec<Message> {
        let mut messages = Vec::new();
        for edit in &write.edits {
            self.failures.remove(&edit.kind);
            self.repeats.record(edit.changes(), now);
            if let [Op::Addresses(list)] = &edit.ops[..] {
                self.written_addresses = (!node.is_joining()).then(|| list.clone());
            }
            for words in edit.describe(node) {
                messages.push(match &edit.action {
                    Some((action, _)) => Message::info(words).with_event(action.event_reason()),
                    None => Message::info(&*self.changes.push_mut(words)),
                });
            }
        }
        messages
    }

    pub fn failed(&mut self, write: &Write, error: &WriteError, now: Instant) {
        if error.is_refusal() && write.edits.len() > 1 {
            self.sends_one_kind_at_a_time = true;
            return;
        }
        let (first, longest) = match error {
            error if error.is_conflict() => (FIRST_WAIT_AFTER_CONFLICT, MAX_WAIT_AFTER_FAULT),
            error if error.is_refusal() => (FIRST_WAIT_AFTER_FAULT, MAX_WAIT_AFTER_REFUSAL),
            _ => (FIRST_WAIT_AFTER_FAULT, MAX_WAIT_AFTER_FAULT),
        };
        let remedy = match (write.kind(), error.code) {
            (WriteKind::Taint, Some(403)) => {
                "; a kubelet's credential may not remove taints, so run initialize-node in the DaemonSet or the \
                 controller, and only there"
            }
            _ => "",
        };
        let subjects = join(write.edits.iter().map(Edit::subjects), ", ");
        let message = (!error.is_conflict()).then(|| format!("cannot change {subjects}: {}{remedy}", error.message));
        for edit in &write.edits {
            let count = self.failures.get(&edit.kind).map_or(1, |failure| failure.count + 1);
            let retry_at = now + doubling(first, longest, count);
            self.failures.insert(edit.kind, Failure { count, retry_at, message: message.clone() });
        }
    }

    /// One Event for all changes since the last.
    pub fn event(&mut self) -> Option<Message> {
        let changes = std::mem::take(&mut self.changes);
        let message = Message { is_logged: false, ..Message::info(join(&changes, "; ")) };
        (!changes.is_empty()).then(|| message.with_event("NodeUpdated"))
    }
}
