//! Time as the caller brings it.

use std::time::{Duration, Instant};

#[derive(Debug, Clone, Copy)]
pub struct Now {
    pub instant: Instant,
    /// In seconds since 1970. It only dates Nodes and Leases, and the times in messages.
    pub clock: i64,
}

impl Now {
    pub(super) fn clock_at(self, later: Instant) -> i64 {
        self.clock.saturating_add_unsigned(later.saturating_duration_since(self.instant).as_secs())
    }
}

/// The pause after failure number `failures`.
pub fn doubling(first: Duration, longest: Duration, failures: u32) -> Duration {
    first.saturating_mul(1 << failures.saturating_sub(1).min(20)).min(longest)
}

pub(super) fn keep_earlier(time: &mut Option<Instant>, other: Instant) {
    *time = Some(time.map_or(other, |time| time.min(other)));
}

pub(super) fn time_of_day(clock: i64) -> String {
    let second = clock.rem_euclid(86_400);
    format!("{:02}:{:02}:{:02} UTC", second / 3600, second / 60 % 60, second % 60)
}
