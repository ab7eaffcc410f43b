//! Slows down a write that someone keeps undoing.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

/// Spaces out repeats of one change. The first few come at once; then two agents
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
    /// Seconds from each change to the next of its kind.
    const GAPS: [u64; 6] = [0, 1, 3, 20, 180, 900];
    const MEMORY: Duration = Duration::from_secs(3600);

    /// When the first of these changes may be repeated.
    pub fn due(&self, keys: &[String], now: Instant) -> Instant {
        let due = |key| self.streaks.get(key).map_or(now, |streak| streak.due);
        keys.iter().map(due).min().unwrap_or(now)
    }

    pub fn record(&mut self, keys: &[String], now: Instant) {
        self.streaks.retain(|_, s| now - s.last < Self::MEMORY);
        // One draw for all: changes that share a patch must stay due together.
        let second = Duration::from_secs_f64(1.0 + fastrand::f64() / 2.0);
        for key in keys {
            let count = self.streaks.get(key).map_or(0, |streak| streak.count + 1);
            let gap = Self::GAPS[count.min(Self::GAPS.len() - 1)];
            let streak = Streak { count, last: now, due: now + second.mul_f64(gap as f64) };
            self.streaks.insert(key.clone(), streak);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    #[test]
    fn a_day_of_fighting_dies_down_and_stays_down() {
        let (start, keys) = (Instant::now(), ["a".to_owned(), "b".to_owned()]);
        let (mut damper, mut now, mut times) = (Damper::default(), start, Vec::new());
        while now < start + MINUTE * 60 * 24 {
            now = damper.due(&keys, now).max(now);
            damper.record(&keys, now);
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
