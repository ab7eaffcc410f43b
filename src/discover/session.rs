//! One session: the sources run side by side, until the schedule says that all have ended.

use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::future::{BoxFuture, poll_fn};
use futures_util::{Stream, StreamExt};
use tokio::time::{Instant, sleep_until};

use super::schedule::{Policy, Progress, Step, next_step};
use crate::PROGRESS;
use crate::cloud::{Attempt, Source};
use crate::model::text::join;
use crate::model::{Answer, ApiNeed, Assessment, Failure, Report, Scope, SourceName};
use crate::net::Requests;
use crate::net::backoff::pause_after;

const SAY_WAITING_AFTER: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Round {
    pub number: u64,
    pub is_refresh: bool,
    pub addresses_changed: bool,
    pub scope: Scope,
}

pub(super) struct Session {
    pub policy: Policy,
    pub round: Round,
    pub started: Instant,
    /// The reports of the sources that need not be asked.
    pub known: Vec<Report>,
}

impl Session {
    /// One report for each source that is known or was asked. `assess` gives `None` if the sources conflict.
    pub async fn run(
        self,
        sources: &[Arc<dyn Source>],
        interface_changes: impl Stream<Item = ()>,
        mut assess: impl FnMut(&[Report]) -> Option<Assessment>,
    ) -> Vec<Report> {
        let Self { policy, round, started, known } = self;
        let to_ask = sources.iter().filter(|source| known.iter().all(|report| report.source != source.name()));
        let mut slots: Vec<Slot> = to_ask.cloned().map(Slot::new).collect();
        for slot in slots.iter_mut().filter(|slot| !slot.is_api()) {
            slot.start(round, None, started.elapsed());
        }
        let reports = |slots: &[Slot]| -> Vec<Report> {
            known.iter().chain(slots.iter().filter_map(|slot| slot.report.as_ref())).cloned().collect()
        };
        let mut interface_changes = pin!(interface_changes);
        let (mut wake_at, mut enough_since, mut awaits_node_ip) = (Duration::ZERO, None, false);
        let mut said_waiting = round.is_refresh || round.number > 0;
        loop {
            tokio::select! {
                () = advance(&mut slots, started, wake_at) => {}
                Some(()) = interface_changes.next(), if awaits_node_ip => {}
            }
            let now = started.elapsed();
            let Some(assessment) = assess(&reports(&slots)) else {
                // No further answer could settle it.
                slots.iter_mut().for_each(|slot| slot.stop(now));
                return reports(&slots);
            };
            enough_since = assessment.is_enough().then(|| enough_since.unwrap_or(now));
            awaits_node_ip = assessment.awaits_node_ip && policy.retries && now < policy.timeout;

            wake_at = policy.timeout;
            let mut changed = false;
            for slot in &mut slots {
                let (progress, enough_since) = match slot.progress() {
                    Progress::Running { .. } if slot.is_api() && policy.hurries_api && assessment.state_suffices => {
                        (Progress::Running { may_finish: false }, enough_since.and(enough_since.max(slot.began)))
                    }
                    progress => (progress, enough_since),
                };
                match next_step(&policy, progress, enough_since, now) {
                    Step::Rest => continue,
                    Step::WaitUntil(time) => {
                        wake_at = wake_at.min(time);
                        continue;
                    }
                    Step::Stop => slot.stop(now),
                    Step::Start => slot.start(round, Some(&assessment), now),
                }
                changed = true;
            }
            if changed {
                wake_at = now;
                continue;
            }

            let api_due = api_due(&slots, &assessment, &policy).filter(|_| now < policy.timeout);
            if let Some((due, api)) = api_due.zip(slots.iter_mut().find(|slot| slot.progress() == Progress::Dormant)) {
                if due <= now {
                    api.start(round, Some(&assessment), now);
                }
                wake_at = wake_at.min(due);
            }

            let awaited = awaited(&slots, awaits_node_ip);
            if awaited.is_empty() {
                return reports(&slots);
            } else if !said_waiting && now >= SAY_WAITING_AFTER {
                said_waiting = true;
                tracing::warn!(target: PROGRESS, "waiting for {}", join(awaited, " and "));
            } else if !said_waiting {
                wake_at = wake_at.min(SAY_WAITING_AFTER);
            }
        }
    }
}

/// When the API is to be asked, if at all. The other sources get their chance first.
fn api_due(slots: &[Slot], assessment: &Assessment, policy: &Policy) -> Option<Duration> {
    match assessment.api {
        ApiNeed::None => None,
        ApiNeed::Certain if assessment.resolved.id_is_sure => Some(Duration::ZERO),
        _ if slots.iter().all(|slot| slot.is_api() || slot.report.is_some()) => Some(Duration::ZERO),
        _ => Some(policy.timeout / 4),
    }
}

/// What the session is still waiting for, in words.
fn awaited(slots: &[Slot], awaits_node_ip: bool) -> Vec<String> {
    let describe = |slot: &Slot| match slot.report.as_ref().and_then(Report::failure) {
        Some(failure) => format!("{} ({failure})", slot.source.name()),
        None => slot.source.name().to_string(),
    };
    let unfinished = slots.iter().filter(|slot| !matches!(slot.progress(), Progress::Dormant | Progress::Ended));
    unfinished.map(describe).chain(awaits_node_ip.then(|| "an address that can be the node IP".into())).collect()
}

type Pending = BoxFuture<'static, Result<Answer, Failure>>;

/// One source's part in the session.
struct Slot {
    source: Arc<dyn Source>,
    progress: Progress,
    attempt: Option<(Arc<Attempt>, Pending)>,
    report: Option<Report>,
    began: Option<Duration>,
    attempts: u32,
    server_failures: u32,
    partly_since: Option<Duration>,
}

impl Slot {
    fn new(source: Arc<dyn Source>) -> Self {
        let progress = Progress::Dormant;
        Self {
            source,
            progress,
            attempt: None,
            report: None,
            began: None,
            attempts: 0,
            server_failures: 0,
            partly_since: None,
        }
    }

    fn is_api(&self) -> bool {
        self.source.name() == SourceName::Api
    }

    fn progress(&self) -> Progress {
        match &self.attempt {
            Some((attempt, _)) => Progress::Running { may_finish: self.is_api() || attempt.requests.is_answering() },
            None => self.progress,
        }
    }

    fn start(&mut self, round: Round, so_far: Option<&Assessment>, now: Duration) {
        let instance = so_far
            .and_then(|Assessment { resolved, .. }| Some((resolved.facts.instance_id.clone()?, resolved.id_is_sure)));
        let attempt = Arc::new(Attempt {
            round: round.number,
            addresses_changed: round.addresses_changed,
            scope: round.scope,
            requests: Requests::new(round.is_refresh),
            instance,
            id_is_provisional: so_far.is_some_and(|so_far| so_far.resolved.id_is_provisional),
        });
        let (source, for_attempt) = (self.source.clone(), attempt.clone());
        self.attempt = Some((attempt, Box::pin(async move { source.read(&for_attempt).await })));
        self.began.get_or_insert(now);
        self.attempts += 1;
    }

    fn finish(&mut self, outcome: Result<Answer, Failure>, now: Duration) {
        self.attempt = None;
        self.record(outcome, now);
        let Some(report) = &self.report else { return };
        tracing::debug!("{}: {}", report.source, report.failure().map_or("answered".into(), Failure::to_string));
        self.server_failures += u32::from(matches!(report.failure(), Some(Failure::Retry { .. })));
        self.partly_since = self.partly_since.or(report.answer().map(|_| now));
        self.progress = match report.failure().and_then(|failure| pause_after(failure, self.server_failures)) {
            Some(pause) => Progress::Failed {
                retry_at: now + pause,
                partly_since: self.partly_since,
                is_unreachable: matches!(report.failure(), Some(Failure::Unreachable(_))),
            },
            None => Progress::Ended,
        };
    }

    fn stop(&mut self, now: Duration) {
        self.progress = Progress::Ended;
        let Some((attempt, _)) = self.attempt.take() else { return };
        // An earlier attempt's failure says more than this one's silence.
        let earlier = self.report.as_ref();
        let with_cause = |answer: Answer| Answer {
            incomplete: earlier.and_then(Report::failure).cloned().or(answer.incomplete),
            ..answer
        };
        let outcome = self.source.so_far(&attempt).map(with_cause).map(Ok).or(earlier.map(|it| it.outcome.clone()));
        self.record(outcome.unwrap_or_else(|| Err(self.source.silence())), now);
    }

    fn record(&mut self, outcome: Result<Answer, Failure>, now: Duration) {
        let elapsed = now.saturating_sub(self.began.unwrap_or(now));
        self.report = Some(Report { source: self.source.name(), outcome, elapsed, attempts: self.attempts });
    }
}

/// Lets the attempts run until one ends or `wake_at` has come. Each is polled at least once.
async fn advance(slots: &mut [Slot], started: Instant, wake_at: Duration) {
    let mut alarm = pin!(sleep_until(started + wake_at));
    poll_fn(|context| {
        // The timer rounds up to a millisecond, which is long beside a whole local run.
        let mut ready = started.elapsed() >= wake_at;
        for slot in slots.iter_mut() {
            if let Some(Poll::Ready(outcome)) = slot.attempt.as_mut().map(|(_, attempt)| attempt.as_mut().poll(context))
            {
                slot.finish(outcome, started.elapsed());
                ready = true;
            }
        }
        if ready { Poll::Ready(()) } else { alarm.as_mut().poll(context) }
    })
    .await;
}

#[cfg(test)]
mod tests;
