//! All that the cloud has said about each VM, and which answer counts when two disagree.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::Instance;
use crate::model::{Locator, VmState};
use crate::node::doubling;

const FIRST_RETRY: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, PartialEq)]
pub enum Answer {
    Found(Rc<Instance>),
    /// Not found. It may be alive where these credentials cannot see. `seen_by` is what they would have recorded.
    Missing {
        seen_by: Option<String>,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub struct Fault {
    pub message: String,
    pub is_transient: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Question {
    pub id: String,
    /// Where the id came from, if it came from a provider ID.
    pub provider_id: Option<String>,
    pub locator: Locator,
    pub urgency: Urgency,
    /// Whether a listing that holds the VM answers it too.
    pub listing_will_do: bool,
}

/// The most urgent first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    Joining,
    NotReady,
    Routine,
}

/// How much of a VM an answer leaves, from least to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Level {
    Gone,
    Restorable,
    Off,
    MayRun,
}

#[derive(Debug, Default)]
pub struct Answers {
    records: BTreeMap<String, Box<Record>>,
    /// When the latest complete listing began and ended.
    latest_listing: Option<(Instant, Instant)>,
    listing_fails: bool,
}

/// Each answer is dated by when it was asked for.
#[derive(Debug, Default)]
pub(super) struct Record {
    listed: Option<(Answer, Instant)>,
    pub by_id: Option<(Answer, Instant)>,
    /// When the look-ups began to give their present answer.
    pub by_id_since: Option<Instant>,
    dispute: Dispute,
    /// When an answer of each level last arrived.
    last_heard: [Option<Instant>; 4],
    pub fault: Option<Fault>,
    /// Look-ups in a row that failed, and when the last did.
    failures: u32,
    failed_at: Option<Instant>,
    /// The latest listing holds it. One that has failed holds only what it has read.
    pub is_listed: bool,
}

#[derive(Debug, Default, Clone, Copy, PartialEq)]
enum Dispute {
    #[default]
    None,
    /// A listing has shown more of the VM than the look-up before it, as it does after a start.
    Suspected,
    /// A look-up has then contradicted the listing again.
    Confirmed,
}

impl Answer {
    pub(super) fn instance(&self) -> Option<&Instance> {
        if let Self::Found(instance) = self { Some(instance) } else { None }
    }

    pub(super) fn state(&self) -> Option<VmState> {
        self.instance().map(|instance| instance.state)
    }

    pub(super) fn level(&self) -> Level {
        match self.state() {
            None | Some(VmState::Deleted) => Level::Gone,
            Some(VmState::Restorable) => Level::Restorable,
            Some(VmState::Off | VmState::OffWithTask) => Level::Off,
            Some(VmState::Running | VmState::Other) => Level::MayRun,
        }
    }
}

impl Record {
    /// The later answer counts, but only a look-up can take a VM for less alive than a look-up did, and none can
    /// while the listings keep contradicting it.
    pub fn answer(&self) -> Option<&Answer> {
        let (Some((listed, listed_at)), Some((by_id, asked))) = (&self.listed, &self.by_id) else {
            return self.listed.as_ref().or(self.by_id.as_ref()).map(|(answer, _)| answer);
        };
        let is_later = listed_at > asked;
        let listing_counts = match listed.level().cmp(&by_id.level()) {
            std::cmp::Ordering::Greater => is_later || self.is_disputed(),
            std::cmp::Ordering::Equal => is_later,
            std::cmp::Ordering::Less => is_later && self.failures > 0,
        };
        Some(if listing_counts { listed } else { by_id })
    }

    pub fn is_disputed(&self) -> bool {
        self.dispute == Dispute::Confirmed
    }

    /// The look-up that agrees with the answer that counts.
    pub fn confirming_lookup(&self) -> Option<&(Answer, Instant)> {
        self.by_id.as_ref().filter(|(by_id, _)| self.answer().is_some_and(|answer| answer.level() == by_id.level()))
    }

    /// When the latest answer of either kind was asked for.
    pub fn answered(&self) -> Option<Instant> {
        self.listed.iter().chain(&self.by_id).map(|(_, time)| *time).max()
    }

    /// The same, if that answer is the one that counts.
    pub fn confirmed_at(&self) -> Option<Instant> {
        let (latest, asked) = self.listed.iter().chain(&self.by_id).max_by_key(|(_, asked)| *asked)?;
        (self.answer() == Some(latest)).then_some(*asked)
    }

    pub fn locator(&self) -> Option<&Locator> {
        let listed = self.listed.as_ref().map(|(answer, _)| answer);
        self.answer().into_iter().chain(listed).find_map(Answer::instance).map(|instance| &instance.locator)
    }

    pub fn has_failed_since(&self, time: Instant) -> bool {
        self.failed_at >= Some(time)
    }

    pub fn has_shown_more_than(&self, level: Level, since: Instant) -> bool {
        self.last_heard[level as usize + 1..].iter().any(|heard| *heard >= Some(since))
    }

    pub fn retry_at(&self, refresh: Duration) -> Option<Instant> {
        let pause =
            if self.fault.as_ref()?.is_transient { doubling(FIRST_RETRY, refresh, self.failures) } else { refresh };
        self.failed_at.filter(|_| self.failures > 0).map(|time| time + pause)
    }
}

impl Answers {
    pub(super) fn record(&self, id: &str) -> Option<&Record> {
        self.records.get(id).map(Box::as_ref)
    }

    pub fn latest_listing(&self) -> Option<(Instant, Instant)> {
        self.latest_listing
    }

    pub fn listing_fails(&self) -> bool {
        self.listing_fails
    }

    pub fn has_tried_listing(&self) -> bool {
        self.listing_fails || self.latest_listing.is_some()
    }

    pub fn failures(&self, id: &str) -> u32 {
        self.record(id).map_or(0, |record| record.failures)
    }

    /// When a VM must be asked for by id, since the listings do not settle it.
    pub(super) fn recheck_at(&self, record: &Record, refresh: Duration) -> Option<Instant> {
        let (answered, by_id) = (record.answered()?, record.by_id.as_ref());
        if let (Some((listed, listed_at)), Some((by_id, asked))) = (&record.listed, by_id)
            && listed_at > asked
            && listed.level() != by_id.level()
        {
            return Some(*listed_at);
        }
        let is_missed = record.answer().is_some_and(|answer| answer.level() == Level::Gone);
        match self.latest_listing.filter(|_| !record.is_listed) {
            Some((began, _)) if answered < began && !is_missed => Some(began),
            Some(_) if is_missed => Some(answered + refresh),
            _ => self.listing_fails.then_some(answered + refresh),
        }
    }

    /// Takes a VM from the page that was asked for at `asked`, and says whether that is news.
    pub fn listed(&mut self, instance: Instance, asked: Instant, now: Instant) -> bool {
        let record = self.records.entry(instance.id().to_owned()).or_default();
        let same = record.answer().filter(|known| known.instance() == Some(&instance)).cloned();
        let is_news = same.is_none() || record.fault.is_some();
        let answer = same.unwrap_or_else(|| Answer::Found(Rc::new(instance)));
        record.last_heard[answer.level() as usize] = Some(now);
        match &mut record.by_id {
            Some((_, time)) if *time >= asked => {}
            Some((by_id, _)) if by_id.level() < answer.level() => {
                record.dispute = if record.dispute == Dispute::Confirmed { record.dispute } else { Dispute::Suspected };
            }
            by_id => {
                record.dispute = Dispute::None;
                // Only its state and time still matter, so one copy will do.
                by_id.iter_mut().filter(|(old, _)| old.state() == answer.state()).for_each(|it| it.0 = answer.clone());
            }
        }
        record.fault.take_if(|_| record.failures == 0);
        (record.listed, record.is_listed) = (Some((answer, asked)), true);
        is_news
    }

    /// Ends a listing, and forgets the VMs that no Node has any more.
    pub fn listing_ended(&mut self, began: Instant, is_complete: bool, now: Instant, is_wanted: impl Fn(&str) -> bool) {
        self.listing_fails = !is_complete;
        self.records.retain(|id, _| is_wanted(id));
        if is_complete {
            self.latest_listing = Some((began, now));
        }
        for record in self.records.values_mut().filter(|it| it.listed.as_ref().is_none_or(|(_, time)| *time < began)) {
            (record.is_listed, record.dispute) = (false, Dispute::None);
        }
    }

    pub fn looked_up(&mut self, id: &str, answer: Answer, asked: Instant, now: Instant) {
        let record = self.records.entry(id.to_owned()).or_default();
        record.last_heard[answer.level() as usize] = Some(now);
        let contradicts = record.listed.as_ref().is_some_and(|(listed, _)| listed.level() > answer.level());
        record.dispute =
            if contradicts && record.dispute != Dispute::None { Dispute::Confirmed } else { Dispute::None };
        if record.by_id.as_ref().is_none_or(|(earlier, _)| earlier.state() != answer.state()) {
            record.by_id_since = Some(asked);
        }
        (record.by_id, record.fault, record.failures) = (Some((answer, asked)), None, 0);
    }

    pub fn failed(&mut self, id: &str, fault: Fault, now: Instant) {
        let record = self.records.entry(id.to_owned()).or_default();
        (record.fault, record.failed_at) = (Some(fault), Some(now));
        record.failures = record.failures.saturating_add(1);
    }

    /// The VM is not asked for while the whole API fails. Says whether that is news.
    pub fn held_up(&mut self, id: &str, fault: &Fault) -> bool {
        let record = self.records.entry(id.to_owned()).or_default();
        let is_news = record.fault.is_none();
        record.fault.get_or_insert_with(|| fault.clone());
        is_news
    }

    /// With new credentials, no earlier failure is a reason to wait.
    pub fn forget_failures(&mut self) {
        for record in self.records.values_mut() {
            (record.fault, record.failures) = (None, 0);
        }
    }
}
