//! The annotation that says what the controller waits for.

use super::Duty;
use crate::config::Lifecycle;
use crate::node::cluster::Subject;
use crate::node::{Edit, Op, Ready, Review, STATUS, WriteKind};

pub(super) const DUTY: Duty = Duty::reviewing(review);

/// Only a controller that sees the VM starts a status with this.
pub(in crate::node) const SEES_THE_VM: &str = "the VM is ";

fn review(review: &mut Review, subject: &Subject) {
    let (node, settings) = (subject.node, subject.settings());
    let may_write = settings.sync.enabled || settings.cluster.lifecycle >= Lifecycle::Taint;
    let is_right = review.status.is_none() && node.ready == Ready::True && !node.is_joining();
    let initializes = review.edits.iter().any(|edit| edit.kind == WriteKind::Taint);
    // Another project's controller may have written it, and knows better.
    let is_ours = subject.lookup.instance().is_some()
        || subject.tracked.vm_was_found
        || subject.has_seen_vm()
        || (review.status.is_some() && !node.annotation(STATUS).is_some_and(|text| text.starts_with(SEES_THE_VM)));
    let status = match &review.status {
        _ if !may_write || node.is_being_deleted => return,
        _ if is_right || initializes => None,
        status if is_ours && !review.is_waiting && review.edits.iter().all(|edit| edit.action.is_none()) => {
            status.as_deref()
        }
        _ => return,
    };
    let edit = |op| Edit { kind: WriteKind::Status, ops: vec![op], action: None };
    review.edits.extend(Op::annotate(node, STATUS, status).map(edit));
}
