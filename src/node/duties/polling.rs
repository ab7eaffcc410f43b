//! When the listings are not enough, and a Node's VM must be asked for.

use std::time::Duration;

use super::Duty;
use crate::node::cluster::Subject;
use crate::node::{Message, Ready, Review, State};

pub(super) const DUTY: Duty = Duty::reviewing(review);

/// A VM is often stopped or deleted a little after its Node falls silent.
const WATCH_SILENT_NODE_FOR: Duration = Duration::from_secs(240);

fn review(review: &mut Review, subject: &Subject) {
    let (node, lookup, now) = (subject.node, subject.lookup, subject.now.instant);
    let is_well = node.ready == Ready::True && !node.is_joining();
    if lookup.is_pending() {
        // The first listing answers for most Nodes.
        if !is_well || subject.answers.has_tried_listing() {
            review.ask(now);
        }
        return review.wait();
    }
    if let Some(fault) = lookup.fault.filter(|_| !(is_well && lookup.is_listed)) {
        review.notices.push(Message::warning(format!("cannot look up its VM: {}", fault.message)));
        return lookup.retry_at.or(lookup.recheck_at).into_iter().for_each(|time| review.ask_by_id(time));
    }
    if lookup.state() == State::Deleted || subject.tracked.evidence.turn > Some(now) {
        return;
    }
    if let Some(time) = lookup.recheck_at.filter(|_| lookup.state() != State::Foreign) {
        review.ask_by_id(time);
    }
    let is_running = lookup.running().is_some();
    if let Some(changed) = subject.tracked.readiness_changed.filter(|_| lookup.state() != State::Foreign) {
        let is_news = !is_running || node.ready == Ready::Unknown;
        if is_news && lookup.answered.is_none_or(|answered| answered < changed) {
            review.ask(now);
            review.wait();
        } else if is_news && is_running && now < changed + WATCH_SILENT_NODE_FOR {
            review.ask(subject.next_poll(lookup.answered));
        }
    }
    // The API may not show a new VM yet.
    if node.is_joining() && !is_running && lookup.has_ids() {
        review.ask(subject.next_poll(lookup.answered));
    }
}
