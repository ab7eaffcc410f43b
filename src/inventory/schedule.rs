//! Which call to the cloud comes next. It reads no clock and does no I/O, so the simulation runs it too.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::Paging;
use crate::cloud::{Page, Wanted};
use crate::model::Vm;
use crate::net::ApiError;
use crate::node::{Answer, Answers, Fault, Instance, Question, Urgency, doubling};

const MAX_LOOKUPS_AT_ONCE: usize = 16;
/// 50 look-ups a second, after a burst of as many.
const LOOKUP_GAP: Duration = Duration::from_millis(20);
const LOOKUP_BURST: Duration = Duration::from_secs(1);
/// Between two look-ups that are likely to fail, until one succeeds.
const PROBE_GAP: Duration = Duration::from_secs(2);
/// So many failures in a row are the endpoint's, and not those of a few VMs.
const OUTAGE_AFTER_FAILURES: u32 = 3;
/// With more questions waiting, a listing is the quicker answer.
const BACKLOG: usize = 20;
/// But it is the dearer one, if it reads more VMs than this for each question.
const MAX_LISTED_FOR_A_QUESTION: usize = 2;
const FIRST_LISTING_RETRY: Duration = Duration::from_secs(1);
const MAX_LISTING_RETRY: Duration = Duration::from_secs(60);
const MAX_SKIPPED_SHOWN: usize = 10;

#[derive(Debug, Clone, PartialEq)]
pub enum Call {
    /// From this cursor, or from the start.
    Page(Option<String>),
    Get(Wanted),
}

/// What has changed since it was last taken.
#[derive(Debug, Default)]
pub struct News {
    pub ids: Vec<String>,
    /// A listing has ended, which may concern every Node.
    pub listing: Option<ListingEnd>,
}

#[derive(Debug)]
pub enum ListingEnd {
    /// With the first few reasons for which records were left out.
    Complete(Vec<ApiError>),
    Failed(ApiError),
}

/// A VM whose look-ups fail waits behind all others.
type Place = (u32, Urgency, u64);

pub struct Schedule {
    answers: Answers,
    news: News,
    refresh: Duration,
    queue: BTreeMap<Place, Question>,
    places: BTreeMap<String, Place>,
    questions_so_far: u64,
    /// How many of the waiting questions a listing would answer.
    backlog: usize,
    under_way: BTreeSet<String>,
    /// When the look-ups so far would have ended at their steady rate.
    rate_spent_until: Instant,
    next_probe: Instant,
    endpoint_failures: u32,
    outage: Option<Fault>,
    /// Nothing is sent before this, after a refused login or a `Retry-After`.
    quiet_until: Instant,
    listing: Listing,
}

struct Listing {
    due: Instant,
    /// An extra listing does not come before this.
    earliest: Instant,
    /// How many VMs the last complete one had.
    size: usize,
    progress: Option<Progress>,
    is_under_way: bool,
    failures: u32,
}

struct Progress {
    began: Instant,
    paging: Paging,
    skipped: Vec<ApiError>,
    has_just_failed: bool,
}

impl Schedule {
    pub fn new(refresh: Duration, now: Instant) -> Self {
        Self {
            answers: Answers::default(),
            news: News::default(),
            refresh,
            queue: BTreeMap::new(),
            places: BTreeMap::new(),
            questions_so_far: 0,
            backlog: 0,
            under_way: BTreeSet::new(),
            rate_spent_until: now,
            next_probe: now,
            endpoint_failures: 0,
            outage: None,
            quiet_until: now,
            listing: Listing { due: now, earliest: now, size: 0, progress: None, is_under_way: false, failures: 0 },
        }
    }

    /// For new credentials: it keeps the answers, and forgets every failure and every call under way.
    pub fn restart(&mut self, now: Instant) {
        self.answers.forget_failures();
        *self = Self { answers: std::mem::take(&mut self.answers), ..Self::new(self.refresh, now) };
    }

    pub fn answers(&self) -> &Answers {
        &self.answers
    }

    pub fn take_news(&mut self) -> News {
        std::mem::take(&mut self.news)
    }

    /// A VM is asked for once, however many Nodes ask.
    pub fn ask(&mut self, mut question: Question) {
        if let Some(fault) = &self.outage
            && self.answers.held_up(&question.id, fault)
        {
            self.news.ids.push(question.id.clone());
        }
        if self.under_way.contains(&question.id) {
            return;
        }
        self.questions_so_far += 1;
        let mut number = self.questions_so_far;
        if let Some(((_, urgency, earlier_number), earlier)) = self.withdraw(&question.id) {
            (question.urgency, number) = (question.urgency.min(urgency), earlier_number);
            question.listing_will_do &= earlier.listing_will_do;
        }
        let place = (self.answers.failures(&question.id), question.urgency, number);
        self.backlog += usize::from(question.listing_will_do && place.0 == 0);
        self.places.insert(question.id.clone(), place);
        self.queue.insert(place, question);
    }

    fn withdraw(&mut self, id: &str) -> Option<(Place, Question)> {
        let place = self.places.remove(id)?;
        let question = self.queue.remove(&place)?;
        self.backlog -= usize::from(question.listing_will_do && place.0 == 0);
        Some((place, question))
    }

    /// Brings the next listing forward, unless listings are failing.
    pub fn want_listing(&mut self) {
        if self.listing.failures == 0 {
            self.listing.due = self.listing.due.min(self.listing.earliest);
        }
    }

    /// The next call, or else when to ask again. Each call must be answered with `paged` or `looked_up`.
    pub fn next(&mut self, now: Instant) -> Result<Call, Option<Instant>> {
        if self.backlog > BACKLOG.max(self.listing.size / MAX_LISTED_FOR_A_QUESTION) {
            self.want_listing();
        }
        let page_at = (!self.listing.is_under_way).then(|| self.listing.due.max(self.quiet_until));
        if page_at.is_some_and(|time| time <= now) {
            self.listing.is_under_way = true;
            self.listing.progress.take_if(|progress| progress.has_just_failed && now - progress.began > self.refresh);
            let new =
                || Progress { began: now, paging: Paging::default(), skipped: Vec::new(), has_just_failed: false };
            return Ok(Call::Page(self.listing.progress.get_or_insert_with(new).paging.cursor().map(str::to_owned)));
        }
        let lookup_at = self.next_lookup_time(now).filter(|_| self.under_way.len() < MAX_LOOKUPS_AT_ONCE);
        let first = self.queue.values().next().filter(|_| lookup_at.is_some_and(|time| time <= now));
        let Some(((failures, ..), question)) = first.map(|it| it.id.clone()).and_then(|id| self.withdraw(&id)) else {
            return Err(page_at.into_iter().chain(lookup_at).min());
        };
        self.rate_spent_until = self.rate_spent_until.max(now) + LOOKUP_GAP;
        if failures > 0 || self.outage.is_some() {
            self.next_probe = now + PROBE_GAP.min(self.refresh);
        }
        self.under_way.insert(question.id.clone());
        Ok(Call::Get(Wanted { id: question.id, provider_id: question.provider_id, locator: question.locator }))
    }

    fn next_lookup_time(&self, now: Instant) -> Option<Instant> {
        let by_rate = now + self.rate_spent_until.saturating_duration_since(now + LOOKUP_BURST);
        Some(by_rate.max(self.held_until()?))
    }

    /// Until when failures hold up the first question.
    fn held_until(&self) -> Option<Instant> {
        let ((failures, ..), _) = self.queue.first_key_value()?;
        let is_probe = *failures > 0 || self.outage.is_some();
        Some(if is_probe { self.next_probe.max(self.quiet_until) } else { self.quiet_until })
    }

    /// Whether every question has its answer, or waits because of failures.
    pub fn is_settled(&self, now: Instant) -> bool {
        self.under_way.is_empty() && self.held_until().is_none_or(|time| time > now)
    }

    /// Takes the result of a look-up that began at `asked`.
    pub fn looked_up(&mut self, id: &str, asked: Instant, result: Result<Answer, ApiError>, now: Instant) {
        self.under_way.remove(id);
        self.news.ids.push(id.to_owned());
        match result {
            Ok(answer) => {
                if self.answers.failures(id) > 0 || self.outage.is_some() {
                    self.next_probe = now;
                }
                (self.endpoint_failures, self.outage) = (0, None);
                self.answers.looked_up(id, answer, asked, now);
            }
            Err(error) => {
                self.answers.failed(id, fault(&error), now);
                self.count_failure(&error, now);
            }
        }
    }

    /// Takes the page that was asked for at `asked`. `describe` gets only the VMs for which `wants` holds.
    pub fn paged(
        &mut self,
        asked: Instant,
        result: Result<Page, ApiError>,
        now: Instant,
        wants: impl Fn(&str) -> bool,
        describe: impl Fn(Vm) -> Option<Instance>,
    ) {
        self.listing.is_under_way = false;
        let Some(mut progress) = self.listing.progress.take() else { return };
        let has_more = result.and_then(|page| {
            (self.endpoint_failures, self.outage) = (0, None);
            let has_more = progress.paging.advance(&page);
            progress.skipped.extend(page.skipped);
            progress.skipped.truncate(MAX_SKIPPED_SHOWN);
            for instance in page.vms.into_iter().filter(|vm| wants(vm.id())).filter_map(&describe) {
                self.take_listed(instance, asked, now);
            }
            has_more
        });
        let began = progress.began;
        progress.has_just_failed = has_more.is_err();
        let end = match has_more {
            Ok(true) => return self.listing.progress = Some(progress),
            Ok(false) => {
                (self.listing.failures, self.listing.due) = (0, now + self.refresh);
                self.listing.size = progress.paging.vms_seen();
                // Extra listings keep the cloud busy for a fifth of the time at most.
                self.listing.earliest = now + ((now - began) * 4).max(Duration::from_secs(1));
                ListingEnd::Complete(progress.skipped)
            }
            Err(error) => {
                self.count_failure(&error, now);
                let is_transient = error.is_transient();
                let longest = if is_transient { MAX_LISTING_RETRY.min(self.refresh) } else { self.refresh };
                self.listing.failures = self.listing.failures.saturating_add(1);
                self.listing.due = now + doubling(FIRST_LISTING_RETRY, longest, self.listing.failures);
                // The next try goes on from this page, unless the page itself was refused.
                self.listing.progress = is_transient.then_some(progress);
                ListingEnd::Failed(error)
            }
        };
        self.answers.listing_ended(began, matches!(end, ListingEnd::Complete(_)), now, wants);
        self.news.listing = Some(end);
    }

    fn take_listed(&mut self, instance: Instance, asked: Instant, now: Instant) {
        let id = instance.id().to_owned();
        let is_answer = self.places.get(&id).is_some_and(|place| self.queue[place].listing_will_do);
        if is_answer {
            self.withdraw(&id);
        }
        if self.answers.listed(instance, asked, now) || is_answer {
            self.news.ids.push(id);
        }
    }

    fn count_failure(&mut self, error: &ApiError, now: Instant) {
        if !error.affects_endpoint() {
            return;
        }
        self.endpoint_failures += 1;
        // More logins with a refused password could lock the account.
        let pause = if error.is_transient() { error.retry_after() } else { Some(self.refresh) };
        self.quiet_until = self.quiet_until.max(now + pause.unwrap_or_default());
        if self.outage.is_none() && (pause.is_some() || self.endpoint_failures >= OUTAGE_AFTER_FAILURES) {
            let fault = self.outage.insert(fault(error));
            self.news.ids.extend(self.places.keys().filter(|id| self.answers.held_up(id, fault)).cloned());
        }
    }
}

fn fault(error: &ApiError) -> Fault {
    Fault { message: error.to_string(), is_transient: error.is_transient() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Facts, VmState};

    #[test]
    fn waiting_questions_bring_a_listing_forward_only_if_they_are_many_and_over_half_of_it() {
        for (vms, questions, lists) in [(30, 20, false), (30, 21, true), (5000, 2500, false), (5000, 2501, true)] {
            let start = Instant::now();
            let mut schedule = Schedule::new(Duration::from_secs(300), start);
            assert_eq!(schedule.next(start), Ok(Call::Page(None)));
            let vm = |number: usize| Vm::new(Facts::with_id(number.to_string()), VmState::Running, String::new());
            let page = Page { vms: (0..vms).map(vm).collect(), ..Page::default() };
            schedule.paged(start, Ok(page), start, |_| false, |_| None);
            for number in 0..questions {
                let (id, locator, urgency) = (format!("{number}"), Default::default(), Urgency::NotReady);
                schedule.ask(Question { id, provider_id: None, locator, urgency, listing_will_do: true });
            }
            let call = schedule.next(start + Duration::from_secs(10)).unwrap();
            assert_eq!(call == Call::Page(None), lists, "{questions} questions about {vms} VMs");
        }
    }
}
