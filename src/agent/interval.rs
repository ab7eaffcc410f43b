//! How long the agent waits between discoveries.

use std::time::Duration;

use crate::net::backoff::backoff;

const FIRST_RETRY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Interval {
    failures: u32,
    is_spread: bool,
}

impl Interval {
    pub fn next(&mut self, refresh: Duration, failed: bool) -> Duration {
        if failed {
            (self.failures, self.is_spread) = (self.failures.saturating_add(1), false);
            return backoff(FIRST_RETRY, refresh, self.failures);
        }
        self.failures = 0;
        // Nodes that booted or recovered together are spread over one whole period, and then stay apart.
        let width = if std::mem::replace(&mut self.is_spread, true) { 0.2 } else { 1.0 };
        refresh.mul_f64(1.0 + width * (fastrand::f64() - 0.5))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REFRESH: Duration = Duration::from_secs(300);

    #[test]
    fn a_fleet_that_boots_together_refreshes_evenly() {
        fastrand::seed(1);
        let mut tenths = [0; 10];
        for _ in 0..5000 {
            let mut interval = Interval::default();
            tenths[(interval.next(REFRESH, false).as_secs() % 300 / 30) as usize] += 1;
            assert!((270..=330).contains(&interval.next(REFRESH, false).as_secs()));
        }
        assert!(tenths.iter().all(|count| (430..570).contains(count)), "{tenths:?}");
    }

    #[test]
    fn failures_are_retried_sooner_and_then_ever_later() {
        let mut interval = Interval::default();
        for longest in [5, 10, 20, 40, 80, 160, 300, 300] {
            let wait = interval.next(REFRESH, true).as_secs();
            assert!((longest / 2..=longest).contains(&wait), "{wait} of {longest}");
        }
        assert!(interval.next(REFRESH, false) >= REFRESH / 2);
        assert!(interval.next(REFRESH, true) <= FIRST_RETRY);
    }
}
