//! When a source is started, retried or given up. Times are counted from the start of the discovery.

use std::time::Duration;

/// Many clouds have no metadata service, so a refused connection gets less than `live_wait`.
const RECONNECT_FOR: Duration = Duration::from_millis(500);

#[derive(Debug, Clone, Copy)]
pub(super) struct Policy {
    pub timeout: Duration,
    pub live_wait: Duration,
    /// Off for a replay, whose failures would only repeat.
    pub retries: bool,
    /// The next refresh will mend a failure, so this one does not add to a struggling server's load.
    pub is_refresh: bool,
    /// Where the saved state suffices, the API gets only `live_wait`. A later session hears it out.
    pub hurries_api: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    /// The API, until it is needed.
    Dormant,
    /// `may_finish` once it has begun to answer.
    Running {
        may_finish: bool,
    },
    /// `partly_since` is when it first gave a part of its answer.
    Failed {
        retry_at: Duration,
        partly_since: Option<Duration>,
        is_unreachable: bool,
    },
    Ended,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    Start,
    Stop,
    WaitUntil(Duration),
    Rest,
}

/// `enough_since` is when the answer became enough.
pub(super) fn next_step(policy: &Policy, progress: Progress, enough_since: Option<Duration>, now: Duration) -> Step {
    let at = |time: Duration, step| if now >= time { step } else { Step::WaitUntil(time) };
    match progress {
        Progress::Dormant | Progress::Ended => Step::Rest,
        Progress::Running { may_finish } => {
            let grace = enough_since.filter(|_| !may_finish).map(|since| since + policy.live_wait);
            at(grace.map_or(policy.timeout, |grace| grace.min(policy.timeout)), Step::Stop)
        }
        Progress::Failed { retry_at, partly_since, is_unreachable } => {
            let finishing = partly_since.is_some_and(|since| retry_at <= since + policy.live_wait);
            // What is enough may be a snapshot's, and out of date.
            let grace = if is_unreachable { policy.live_wait.min(RECONNECT_FOR) } else { policy.live_wait };
            let is_wanted = enough_since.is_none_or(|since| !policy.is_refresh && retry_at <= since + grace);
            let worthwhile = policy.retries && retry_at.max(now) < policy.timeout && (is_wanted || finishing);
            if worthwhile { at(retry_at, Step::Start) } else { Step::Stop }
        }
    }
}
