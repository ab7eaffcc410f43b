//! Two kinds of patience: after a failure, and after someone undoes our work.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

/// Between `duration` and half as much again, so that agents drift apart.
pub fn jitter(duration: Duration) -> Duration {
    duration.mul_f64(1.0 + fastrand::f64() / 2.0)
}

/// Waits that double after each failure.
#[derive(Debug, Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    const FIRST: Duration = Duration::from_millis(500);

    /// The next wait: about `limit` at most, but never less than the server `asked`.
    pub fn next(&mut self, limit: Duration, asked: Option<Duration>) -> Duration {
        let wait = (Self::FIRST * (1 << self.failures.min(16))).min(limit);
        self.failures = self.failures.saturating_add(1);
        jitter(wait.max(asked.unwrap_or_default()))
    }
}

/// Spaces out repeats of one act. The first few come at once; then two agents
/// in a fight make less than one write a minute between them.
#[derive(Debug, Default)]
pub struct Damper {
    streaks: BTreeMap<String, Streak>,
}

#[derive(Debug)]
struct Streak {
    count: usize,
    last: Instant,
    due: Instant,
}

impl Damper {
    /// Seconds from each act to the next of its kind.
    const GAPS: [u64; 6] = [0, 1, 3, 20, 180, 900];
    const MEMORY: Duration = Duration::from_secs(3600);

    /// When the first of these acts may be repeated.
    pub fn due(&self, acts: &[String], now: Instant) -> Instant {
        let due = |act| self.streaks.get(act).map_or(now, |streak| streak.due);
        acts.iter().map(due).min().unwrap_or(now)
    }

    pub fn record(&mut self, acts: &[String], now: Instant) {
        self.streaks.retain(|_, s| now - s.last < Self::MEMORY);
        // One draw for all: acts that share a patch must stay due together.
        let second = jitter(Duration::from_secs(1));
        for act in acts {
            let count = self.streaks.get(act).map_or(0, |streak| streak.count + 1);
            let gap = Self::GAPS[count.min(Self::GAPS.len() - 1)];
            let streak = Streak { count, last: now, due: now + second.mul_f64(gap as f64) };
            self.streaks.insert(act.clone(), streak);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    #[test]
    fn waits_grow_to_the_limit_and_obey_the_server() {
        let mut backoff = Backoff::default();
        let waits: Vec<_> = (0..100).map(|_| backoff.next(MINUTE, None)).collect();
        assert!(waits[0] < Duration::from_secs(1));
        assert!(waits[7..].iter().all(|w| (MINUTE..=MINUTE * 3 / 2).contains(w)));
        assert!(waits[7..].iter().any(|wait| *wait != waits[7]));
        assert!(Backoff::default().next(MINUTE, Some(MINUTE * 5)) >= MINUTE * 5);
    }

    #[test]
    fn a_day_of_fighting_dies_down_and_stays_down() {
        let (start, acts) = (Instant::now(), ["a".to_owned(), "b".to_owned()]);
        let (mut damper, mut now, mut times) = (Damper::default(), start, Vec::new());
        while now < start + MINUTE * 60 * 24 {
            now = damper.due(&acts, now).max(now);
            damper.record(&acts, now);
            times.push(now - start);
        }
        assert!(times[3] <= Duration::from_secs(6));
        assert!(times[4..].windows(2).all(|w| w[1] - w[0] >= MINUTE * 3));
        assert!(times.len() < 105, "{}", times.len());
    }

    #[test]
    fn a_fight_delays_nothing_new_and_is_forgotten() {
        let (now, mut damper) = (Instant::now(), Damper::default());
        let old = ["zone=a".to_owned()];
        (0..9).for_each(|_| damper.record(&old, now));
        assert!(damper.due(&old, now) >= now + MINUTE * 15);
        assert_eq!(damper.due(&["zone=a".into(), "type=b".into()], now), now);

        let later = now + MINUTE * 61;
        damper.record(&old, later);
        assert_eq!(damper.due(&old, later), later);
    }
}
