//! How long to wait before trying again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use crate::model::Failure;

/// The pause before retry number `failures`: doubling from `first` up to `longest`, less up to a half at random.
pub fn backoff(first: Duration, longest: Duration, failures: u32) -> Duration {
    // backon's jitter adds up to as much again.
    let halves = ExponentialBuilder::new().with_min_delay(first.min(longest) / 2).with_max_delay(longest / 2);
    let mut pauses = halves.without_max_times().with_jitter().build();
    pauses.nth(failures.saturating_sub(1).min(20) as usize).unwrap_or(longest)
}

/// `None` if trying again would not help. `failures` counts those that loaded a server.
pub fn pause_after(failure: &Failure, failures: u32) -> Option<Duration> {
    const RECONNECT: Duration = Duration::from_millis(150);
    match failure {
        Failure::Absent(_) | Failure::Fatal(_) | Failure::NotThisMachine { .. } => None,
        Failure::Unreachable(_) => Some(backoff(RECONNECT, RECONNECT, 1)),
        Failure::Retry { after, .. } => {
            Some(after.unwrap_or_default() + backoff(Duration::from_millis(400), Duration::from_secs(10), failures))
        }
    }
}
