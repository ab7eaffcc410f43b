//! The next lifecycle action for one Node, and every guard before it.

use std::time::{Duration, Instant};

use super::evidence::Confirmation;
use super::{Action, Withheld};
use crate::config::Lifecycle;
use crate::node::cluster::{Down, Subject};
use crate::node::duties::is_control_plane;
use crate::node::{Node, OUT_OF_SERVICE, Ready, Review, Rules, SHUTDOWN};

const AGREEING_ANSWERS: u32 = 3;
const DELETION_GAP_WITH_PROOF: Duration = Duration::from_secs(1);
const DELETION_GAP_WITHOUT_PROOF: Duration = Duration::from_secs(10);
/// How old the listing may be that stands in for proof.
const RECENT_LISTING: Duration = Duration::from_secs(60);

pub enum Decision {
    Nothing,
    /// The VM is down, and all is done that `lifecycle` allows.
    Done,
    /// An answer is on its way.
    Wait,
    /// With the time of day at which the wait ends, if it has one.
    Withhold(Action, Withheld, Option<i64>),
    Act(Action),
}

/// Also says in `review` when to ask the cloud again.
pub fn decide(review: &mut Review, subject: &Subject) -> Decision {
    let (node, lookup) = (subject.node, subject.lookup);
    if node.ready == Ready::True || lookup.is_foreign() || lookup.is_pending() {
        return Decision::Nothing;
    }
    let action = match lookup.down().map(|down| next_action(subject, down)) {
        Some(Some(action)) => action,
        Some(None) => return Decision::Done,
        None if lookup.fault.is_some() => Action::Taint,
        None => return Decision::Nothing,
    };
    let (down, is_destructive) = (lookup.down(), action != Action::Taint);
    let guards = [
        (lookup.fault.is_some(), Withheld::NoAnswer),
        (!lookup.by_provider_id, Withheld::NoProviderId),
        (lookup.other_machine.is_some(), Withheld::OtherMachine),
        (node.is_paused(), Withheld::Paused),
        (subject.cluster.rules.is_own_node(node), Withheld::OwnNode),
        (is_destructive && subject.is_contradicted(), Withheld::Contradicted),
        (down == Some(Down::Missing) && !subject.watches_lease(), Withheld::NoProof),
        (action == Action::Delete && down == Some(Down::Restorable), Withheld::Recoverable),
        (action == Action::Delete && keeps_control_plane(node, &subject.cluster.rules), Withheld::ControlPlane),
    ];
    if let Some((_, reason)) = guards.into_iter().find(|(applies, _)| *applies) {
        return Decision::Withhold(action, reason, None);
    }
    let decision = if is_destructive { confirm(review, subject, action) } else { Decision::Act(action) };
    if matches!(decision, Decision::Act(_)) && lookup.fresh(subject.now.instant).is_none() {
        review.ask_by_id(subject.now.instant);
        return Decision::Wait;
    }
    decision
}

fn next_action(subject: &Subject, down: Down) -> Option<Action> {
    let (node, lifecycle) = (subject.node, subject.settings().cluster.lifecycle);
    let is_off = matches!(down, Down::Off | Down::OffWithTask);
    if (is_off || down == Down::Restorable) && !node.has_taint(SHUTDOWN) {
        Some(Action::Taint)
    } else if lifecycle < Lifecycle::Evict {
        None
    } else if down == Down::Missing {
        // A VM that is only out of sight may still write to its volumes, so its Node is never evicted.
        Some(Action::Delete)
    } else if !node.has_taint(OUT_OF_SERVICE) {
        Some(Action::Evict)
    } else {
        (lifecycle == Lifecycle::Delete && !is_off).then_some(Action::Delete)
    }
}

fn keeps_control_plane(node: &Node, rules: &Rules) -> bool {
    is_control_plane(node) && !rules.settings.cluster.delete_control_plane
}

/// Whether the Node stays whatever becomes of its VM.
pub(in crate::node) fn is_kept_on_purpose(node: &Node, rules: &Rules) -> bool {
    keeps_control_plane(node, rules) || node.is_paused() || rules.is_own_node(node) || node.is_being_deleted
}

/// The wait before an eviction or a deletion.
fn confirm(review: &mut Review, subject: &Subject, action: Action) -> Decision {
    let (evidence, settings, now) = (&subject.tracked.evidence, &subject.settings().cluster, subject.now);
    if subject.lookup.down() == Some(Down::OffWithTask) {
        review.ask_by_id(subject.next_poll(subject.lookup.looked_up));
        return Decision::Withhold(action, Withheld::Busy, None);
    }
    let Some(confirmation) = &evidence.confirmation else {
        review.ask_by_id(subject.next_poll(subject.lookup.looked_up));
        let has_counted = evidence.counted.is_some() && evidence.counted == subject.lookup.asked;
        return if has_counted { Decision::Withhold(action, Withheld::Heartbeat, None) } else { Decision::Wait };
    };
    let Confirmation { since, answers, .. } = confirmation;
    let goal =
        if subject.lookup.down() == Some(Down::Deleted) && will_delete(subject) { Action::Delete } else { action };
    let confirmed_at = since.instant + settings.confirm_for;
    let old_enough_at = subject.node.created.saturating_add_unsigned(settings.min_node_age.as_secs());
    if old_enough_at > now.clock.max(since.clock_at(confirmed_at)) && !settings.min_node_age.is_zero() {
        let wait = Duration::from_secs(old_enough_at.abs_diff(now.clock)).min(settings.min_node_age);
        review.wake_by(now.instant + wait);
        return Decision::Withhold(goal, Withheld::TooYoung, Some(old_enough_at));
    }
    if *answers < AGREEING_ANSWERS || evidence.counted < Some(confirmed_at) {
        review.ask_by_id(if *answers == 1 { since.instant + settings.confirm_for / 2 } else { confirmed_at });
        return Decision::Withhold(goal, Withheld::Confirming, Some(since.clock_at(confirmed_at)));
    }
    if action == Action::Delete { wait_for_turn(review, subject, confirmation) } else { Decision::Act(action) }
}

fn will_delete(subject: &Subject) -> bool {
    subject.settings().cluster.lifecycle == Lifecycle::Delete
        && !keeps_control_plane(subject.node, &subject.cluster.rules)
}

fn wait_for_turn(review: &mut Review, subject: &Subject, confirmation: &Confirmation) -> Decision {
    let (now, confirm_for) = (subject.now.instant, subject.settings().cluster.confirm_for);
    let has_proof = subject.lookup.down() == Some(Down::Deleted);
    let gap = if has_proof { DELETION_GAP_WITH_PROOF } else { DELETION_GAP_WITHOUT_PROOF }.min(confirm_for);
    let turn = subject.tracked.evidence.turn;
    let has_gap_passed = subject.cluster.last_deletion.is_none_or(|last| last + gap <= now);
    if !has_proof && turn.is_none_or(|turn| turn <= now) {
        // What we remember of the others may be older than the loss of rights that hides this one.
        let is_recent =
            |(began, ended): (Instant, Instant)| began > confirmation.since.instant && now - ended < RECENT_LISTING;
        let has_listing = subject.answers.latest_listing().is_some_and(is_recent);
        // Only the Node that is about to be deleted needs a count that is exact.
        let census = subject.cluster.census(subject.answers, now, turn.is_some() && has_listing && has_gap_passed);
        if let Some(reason) = census.objection() {
            review.wake_by(now + confirm_for / 2);
            return Decision::Withhold(Action::Delete, reason, None);
        }
        if let Some(turn) = turn.filter(|_| !has_listing || census.is_incomplete) {
            (review.turn, review.wants_listing) = (Some((turn, gap)), !has_listing);
            review.wake_by(now + gap);
            return match subject.answers.listing_fails() {
                true => Decision::Withhold(Action::Delete, Withheld::NoAnswer, None),
                false => Decision::Wait,
            };
        }
    }
    let turn = turn.unwrap_or(subject.cluster.next_turn.map_or(now, |next| next.max(now)));
    review.turn = Some((turn, gap));
    let due = subject.cluster.last_deletion.map_or(turn, |last| turn.max(last + gap));
    if turn > now {
        review.wake_by(turn);
        Decision::Withhold(Action::Delete, Withheld::OneAtATime, Some(confirmation.since.clock_at(turn)))
    } else if due > now || subject.tracked.evidence.turn.is_none() {
        review.wake_by(due);
        Decision::Wait
    } else {
        Decision::Act(Action::Delete)
    }
}
