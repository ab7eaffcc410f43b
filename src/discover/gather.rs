//! Running the sources side by side, until the schedule says that all have ended.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, poll_fn};
use tokio::time::{Instant, sleep_until};

use super::schedule::{Policy, Progress, Step, next_step};
use crate::PROGRESS;
use crate::cloud::{Attempt, Source};
use crate::model::text::join;
use crate::model::{Answer, Failure, Report, SourceName};
use crate::net::Requests;
use crate::net::backoff::pause_after;

const SAY_WAITING_AFTER: Duration = Duration::from_secs(1);
pub(super) const NODE_IP_POLL: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum ApiNeed {
    #[default]
    None,
    /// Once the other sources have had their chance.
    Fallback,
    /// As soon as the id is sure.
    Certain,
}

/// What the reports so far amount to.
#[derive(Debug, Clone, Default)]
pub(super) struct Standing {
    pub enough: bool,
    /// No further answer could mend it.
    pub hopeless: bool,
    /// It may become enough with no further answer.
    pub awaits_node_ip: bool,
    pub api: ApiNeed,
    pub instance: Option<(String, bool)>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Round {
    pub number: u64,
    pub is_refresh: bool,
    pub addresses_changed: bool,
    pub started: Instant,
}

type Pending = BoxFuture<'static, Result<Answer, Failure>>;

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
    fn is_api(&self) -> bool {
        self.source.name() == SourceName::Api
    }

    fn progress(&self) -> Progress {
        match &self.attempt {
            Some((attempt, _)) => Progress::Running { may_finish: self.is_api() || attempt.requests.is_answering() },
            None => self.progress,
        }
    }

    fn start(&mut self, round: &Round, standing: &Standing, now: Duration) {
        let instance = standing.instance.clone();
        let attempt = Arc::new(Attempt {
            round: round.number,
            addresses_changed: round.addresses_changed,
            requests: Requests::new(round.is_refresh),
            instance,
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
            Some(pause) => Progress::Failed { retry_at: now + pause, partly_since: self.partly_since },
            None => Progress::Ended,
        };
    }

    fn stop(&mut self, now: Duration) {
        self.progress = Progress::Ended;
        let Some((attempt, _)) = self.attempt.take() else { return };
        // An earlier attempt's failure says more than this one's silence.
        let earlier = self.report.as_ref().map(|report| report.outcome.clone());
        self.record(
            self.source.so_far(&attempt).map(Ok).or(earlier).unwrap_or_else(|| Err(self.source.silence())),
            now,
        );
    }

    fn record(&mut self, outcome: Result<Answer, Failure>, now: Duration) {
        let elapsed = now.saturating_sub(self.began.unwrap_or(now));
        self.report = Some(Report { source: self.source.name(), outcome, elapsed, attempts: self.attempts });
    }
}

/// One report for each source that was asked, failed or not, after those that are `known` already.
pub(super) async fn gather(
    sources: &[Arc<dyn Source>],
    known: Vec<Report>,
    policy: &Policy,
    round: Round,
    mut judge: impl FnMut(&[Report]) -> Standing,
) -> Vec<Report> {
    let new_slot = |source: &Arc<dyn Source>| Slot {
        source: source.clone(),
        progress: Progress::Dormant,
        attempt: None,
        report: None,
        began: None,
        attempts: 0,
        server_failures: 0,
        partly_since: None,
    };
    let mut slots: Vec<Slot> = sources.iter().map(new_slot).collect();
    slots
        .iter_mut()
        .filter(|slot| !slot.is_api())
        .for_each(|slot| slot.start(&round, &Standing::default(), round.started.elapsed()));
    let reports = |slots: &[Slot]| {
        known.iter().chain(slots.iter().filter_map(|slot| slot.report.as_ref())).cloned().collect::<Vec<_>>()
    };
    let (mut wake_at, mut enough_since, mut said_waiting) =
        (Duration::ZERO, None, round.is_refresh || round.number > 0);
    loop {
        advance(&mut slots, round.started, wake_at).await;
        let now = round.started.elapsed();
        let standing = judge(&reports(&slots));
        enough_since = standing.enough.then(|| enough_since.unwrap_or(now));
        wake_at = if standing.awaits_node_ip { policy.timeout.min(now + NODE_IP_POLL) } else { policy.timeout };
        let mut changed = false;
        for slot in &mut slots {
            match next_step(policy, slot.progress(), enough_since, now) {
                Step::Rest => continue,
                _ if standing.hopeless => slot.stop(now),
                Step::Stop => slot.stop(now),
                Step::Start => slot.start(&round, &standing, now),
                Step::WaitUntil(time) => {
                    wake_at = wake_at.min(time);
                    continue;
                }
            }
            changed = true;
        }
        if changed {
            wake_at = now;
            continue;
        }

        let patience = policy.timeout / 4;
        let others_had_their_chance =
            now >= patience || slots.iter().all(|slot| slot.is_api() || slot.report.is_some());
        let id_is_sure = standing.instance.as_ref().is_some_and(|(_, sure)| *sure);
        let wanted = standing.api != ApiNeed::None && !standing.hopeless && now < policy.timeout;
        if let Some(api) = slots.iter_mut().find(|slot| slot.progress() == Progress::Dormant).filter(|_| wanted) {
            if others_had_their_chance || (standing.api == ApiNeed::Certain && id_is_sure) {
                api.start(&round, &standing, now);
            } else {
                wake_at = wake_at.min(patience);
            }
        }

        let unfinished: Vec<&Slot> =
            slots.iter().filter(|slot| !matches!(slot.progress(), Progress::Dormant | Progress::Ended)).collect();
        if unfinished.is_empty() {
            return reports(&slots);
        } else if !said_waiting && now >= SAY_WAITING_AFTER {
            said_waiting = true;
            tracing::warn!(target: PROGRESS, "waiting for {}", join(unfinished.into_iter().map(describe), " and "));
        } else if !said_waiting {
            wake_at = wake_at.min(SAY_WAITING_AFTER);
        }
    }
}

fn describe(slot: &Slot) -> String {
    match slot.report.as_ref().and_then(Report::failure) {
        Some(failure) => format!("{} ({failure})", slot.source.name()),
        None => slot.source.name().to_string(),
    }
}

/// Lets the attempts run until one ends or `wake_at` has come. Each is polled at least once.
async fn advance(slots: &mut [Slot], started: Instant, wake_at: Duration) {
    use std::task::Poll;
    let mut alarm = std::pin::pin!(sleep_until(started + wake_at));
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
