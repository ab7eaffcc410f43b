//! One look at one Node: from the duties' review to the next step.

use std::sync::Arc;
use std::time::Instant;

use super::answers::Record;
use super::tracked::Tracked;
use super::{Answers, Cluster, Question, Review, Subject, Urgency};
use crate::node::duties::lifecycle::{FRESH, LOCATOR};
use crate::node::report::Condition;
use crate::node::time::keep_earlier;
use crate::node::writes::WriteHistory;
use crate::node::{
    Edit, Finding, Heartbeat, Message, Node, Now, Op, Ready, Request, Step, Write, WriteError, WriteKind,
};

impl Cluster {
    /// For `audit`: what the duties make of a Node.
    pub fn review(&self, name: &str, answers: &Answers, now: Now) -> Option<Review> {
        self.with_subject(name, answers, now, |subject| subject.review())
    }

    /// For `audit`: what is still to be asked about a Node, or worth another try.
    pub fn open_questions(&self, name: &str, answers: &Answers, now: Now) -> Vec<Question> {
        let questions = self.with_subject(name, answers, now, |subject| {
            let is_open = subject.lookup.is_pending() || subject.lookup.fault.is_some_and(|fault| fault.is_transient);
            is_open.then(|| subject.questions(false))
        });
        questions.flatten().unwrap_or_default()
    }

    pub fn reconcile(&mut self, name: &str, answers: &Answers, now: Now) -> Step {
        if let Some(asked) = self.weigh_evidence(name, answers, now) {
            return Step { request: Some(Request::ReadLease(asked)), ..Step::default() };
        }
        let reviewed = self.with_subject(name, answers, now, |subject| {
            let review = subject.review();
            (subject.step_for(&review), review, subject.lookup.instance().is_some())
        });
        let (Some((mut step, mut review, vm_is_found)), Some(tracked)) = (reviewed, self.nodes.get_mut(name)) else {
            return Step::default();
        };
        tracked.vm_was_found |= vm_is_found;
        if let (Some((turn, gap)), None) = (review.turn, tracked.evidence.turn) {
            self.next_turn = Some(turn + gap);
        }
        tracked.evidence.turn = review.turn.map(|(turn, _)| turn);

        let (is_dry_run, edits) = (self.rules.settings.dry_run, std::mem::take(&mut review.edits));
        let deletes = |edit: &Edit| edit.ops.contains(&Op::Delete);
        if edits.iter().any(deletes) && is_dry_run {
            self.last_deletion = Some(now.instant);
        }
        let why_not_to_write = tracked.node.why_not_to_write(is_dry_run);
        if let Some(why) = &why_not_to_write {
            tracked.say_what_would_be_done(edits, why, is_dry_run, &mut review, &mut step, now.instant);
        } else {
            let choice = tracked.writes.choose(edits, review.is_waiting, now.instant);
            if choice.write.as_ref().is_some_and(Write::deletes) {
                self.last_deletion = Some(now.instant);
            }
            step.request = choice.write.map(|write| Request::Write(tracked.node.clone(), write));
            choice.wake.into_iter().for_each(|time| keep_earlier(&mut step.wake, time));
            review.notices.extend(choice.problems.into_iter().map(Message::warning));
            review.is_waiting |= choice.is_busy;
            step.messages.extend((!choice.is_busy).then(|| tracked.writes.event()).flatten());
        }
        if !review.is_waiting {
            step.messages.extend(tracked.report(review, why_not_to_write.is_none(), now.instant));
        }
        step
    }

    /// Takes the kubelet's Lease, as a step's request has read it.
    pub fn lease_read(&mut self, name: &str, asked: Instant, heartbeat: Heartbeat) {
        if let Some(tracked) = self.nodes.get_mut(name) {
            tracked.evidence.lease = Some((asked, heartbeat));
        }
    }

    /// Takes the result of a step's write to `node`. The caller then observes the new version, if there is one.
    pub fn wrote(&mut self, node: &Node, write: &Write, error: Option<&WriteError>, now: Instant) -> Vec<Message> {
        let is_same = |tracked: &&mut Box<Tracked>| tracked.node.metadata.uid == node.metadata.uid;
        match (self.nodes.get_mut(node.name()).filter(is_same), error) {
            (Some(tracked), Some(error)) => tracked.writes.failed(write, error, now),
            (Some(tracked), None) => {
                // A finalizer may hold the Node, and the watch may be slow to say so.
                if write.deletes() {
                    Arc::make_mut(&mut tracked.node).is_being_deleted = true;
                }
                return tracked.writes.succeeded(node, write, now);
            }
            // The watch has told of the deletion first.
            (None, None) => return WriteHistory::default().succeeded(node, write, now),
            (None, Some(_)) => {}
        }
        Vec::new()
    }

    pub(super) fn with_subject<T>(
        &self,
        name: &str,
        answers: &Answers,
        now: Now,
        with: impl FnOnce(&Subject) -> T,
    ) -> Option<T> {
        let tracked = self.nodes.get(name).filter(|tracked| tracked.is_selected)?;
        let lookup = &tracked.lookup(answers, &self.rules);
        Some(with(&Subject { node: tracked.view(), lookup, tracked, cluster: self, answers, now }))
    }

    /// Gives the time of a look-up that counts once the kubelet's Lease has been read.
    fn weigh_evidence(&mut self, name: &str, answers: &Answers, now: Now) -> Option<Instant> {
        let mut evidence = std::mem::take(&mut self.nodes.get_mut(name)?.evidence);
        let asked = self.with_subject(name, answers, now, |subject| {
            evidence.review(subject.node, subject.lookup);
            if !subject.watches_lease() || evidence.is_contradicted {
                evidence.confirmation = None;
                return None;
            }
            evidence.count(subject.node, subject.lookup, now)
        });
        self.nodes.get_mut(name)?.evidence = evidence;
        asked.flatten()
    }
}

impl Subject<'_> {
    /// The questions that are due, and when the others are.
    fn step_for(&self, review: &Review) -> Step {
        let mut step = Step { wake: review.wake, wants_listing: review.wants_listing, ..Step::default() };
        for (time, listing_will_do) in [(review.ask, true), (review.ask_by_id, false)] {
            match time.map(|time| self.lookup.retry_at.map_or(time, |retry_at| retry_at.max(time))) {
                Some(time) if time <= self.now.instant => step.questions = self.questions(listing_will_do),
                Some(time) => keep_earlier(&mut step.wake, time),
                None => {}
            }
        }
        step
    }

    pub(super) fn questions(&self, listing_will_do: bool) -> Vec<Question> {
        let (node, lookup) = (self.node, self.lookup);
        let urgency = match node.ready {
            _ if node.is_joining() => Urgency::Joining,
            Ready::True => Urgency::Routine,
            _ => Urgency::NotReady,
        };
        let recorded = || serde_json::from_str(node.annotation(LOCATOR)?).ok();
        let question = |(index, (id, record)): (usize, &(&str, Option<&Record>))| {
            let is_named = index == 0 && lookup.by_provider_id;
            let (recorded, latest) = (is_named.then(recorded).flatten(), record.and_then(Record::locator).cloned());
            // A stopped copy with the same id must not stand in for a VM that has gone out of sight.
            let locator = if lookup.running().is_some() { latest.or(recorded) } else { recorded.or(latest) };
            let provider_id = is_named.then(|| node.provider_id.clone());
            Question {
                id: (*id).to_owned(),
                provider_id,
                locator: locator.unwrap_or_default(),
                urgency,
                listing_will_do,
            }
        };
        // While the answer about one id is slow, the others are not asked for again and again.
        let is_due = |(_, (_, record)): &(usize, &(&str, Option<&Record>))| {
            let asked = record.and_then(|record| record.by_id.as_ref()).map(|(_, asked)| *asked);
            match lookup.is_pending() {
                true => record.and_then(Record::answer).is_none(),
                false => asked == lookup.looked_up || asked.is_some_and(|asked| self.now.instant - asked >= FRESH),
            }
        };
        lookup.consulted.iter().enumerate().filter(is_due).map(question).collect()
    }
}

impl Tracked {
    fn say_what_would_be_done(
        &mut self,
        edits: Vec<Edit>,
        why: &str,
        is_dry_run: bool,
        review: &mut Review,
        step: &mut Step,
        now: Instant,
    ) {
        for edit in edits {
            let messages = edit.describe(self.view()).into_iter().map(|it| Message::info(format!("{why}: would {it}")));
            if is_dry_run && matches!(edit.kind, WriteKind::Lifecycle | WriteKind::Record) {
                step.messages.extend(messages);
                self.pretend(edit.ops);
                step.wake = Some(now);
                review.wait();
            } else {
                review.notices.extend(messages);
            }
        }
    }

    /// What has not been said yet.
    fn report(&mut self, review: Review, makes_events: bool, now: Instant) -> Vec<Message> {
        self.findings = review.findings.iter().map(|finding| finding.kind).collect();
        self.findings.dedup();
        self.withheld = review.withheld;
        let condition = |finding: &Finding| {
            let summary = finding.summary();
            let message = Message::warning(format!("{summary}; {}", finding.remedy)).with_event("NodeDiffers");
            Condition::new(finding.subject(), &summary, message)
        };
        let withheld = review.status.filter(|_| review.withheld.is_some());
        let withheld = withheld.map(|status| Message::warning(status).with_event("ActionWithheld"));
        let others = withheld.into_iter().chain(review.notices).map(Condition::from);
        self.reported.news(review.findings.iter().map(condition).chain(others).collect(), makes_events, now)
    }
}
