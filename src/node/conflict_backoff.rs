//! Slows down a write that someone keeps undoing.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// Spaces out repeats of one change. The first few come at once; then two agents in a fight make less than one
/// write a minute between them. A new value is no repeat.
#[derive(Debug, Default)]
pub(super) struct ConflictBackoff {
    by_subject: BTreeMap<String, Repeats>,
}

#[derive(Debug)]
struct Repeats {
    value: Option<String>,
    count: usize,
    last: Instant,
}

/// What is changed, and its new value.
pub(super) type Change = (String, Option<String>);

impl ConflictBackoff {
    /// Seconds from each change to its next repeat.
    const GAPS: [u64; 6] = [0, 1, 3, 20, 180, 900];
    const MEMORY: Duration = Duration::from_secs(3600);

    /// When the first of these changes may be made.
    pub fn due(&self, changes: &[Change], now: Instant) -> Instant {
        let gap = |repeats: &Repeats| Duration::from_secs(Self::GAPS[repeats.count.min(Self::GAPS.len() - 1)]);
        let due = |change| self.repeats(change).map_or(now, |repeats| repeats.last + gap(repeats));
        changes.iter().map(due).min().unwrap_or(now)
    }

    pub fn record(&mut self, changes: Vec<Change>, now: Instant) {
        self.forget_old(now);
        for change in changes {
            let count = self.repeats(&change).map_or(0, |repeats| repeats.count + 1);
            self.by_subject.insert(change.0, Repeats { value: change.1, count, last: now });
        }
    }

    pub fn forget_old(&mut self, now: Instant) {
        self.by_subject.retain(|_, repeats| now - repeats.last < Self::MEMORY);
    }

    fn repeats(&self, (subject, value): &Change) -> Option<&Repeats> {
        self.by_subject.get(subject).filter(|repeats| repeats.value == *value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    fn change(subject: &str, value: &str) -> Change {
        (subject.into(), Some(value.into()))
    }

    #[test]
    fn a_day_of_fighting_dies_down_and_stays_down() {
        let (start, changes) = (Instant::now(), [change("a", "1"), change("b", "1")]);
        let (mut backoff, mut now, mut times) = (ConflictBackoff::default(), start, Vec::new());
        while now < start + MINUTE * 60 * 24 {
            now = backoff.due(&changes, now).max(now);
            backoff.record(changes.to_vec(), now);
            times.push(now - start);
        }
        assert!(times[3] <= Duration::from_secs(6));
        assert!(times[4..].windows(2).all(|w| w[1] - w[0] >= MINUTE * 3));
        assert!(times.len() < 105, "{}", times.len());
    }

    #[test]
    fn a_fight_delays_nothing_new_and_is_forgotten() {
        let (now, mut backoff) = (Instant::now(), ConflictBackoff::default());
        let old = [change("zone", "a")];
        (0..9).for_each(|_| backoff.record(old.to_vec(), now));
        assert!(backoff.due(&old, now) >= now + MINUTE * 15);
        assert_eq!(backoff.due(&[change("zone", "a"), change("type", "b")], now), now);

        let later = now + MINUTE * 61;
        backoff.record(old.to_vec(), later);
        assert_eq!(backoff.due(&old, later), later);
    }

    #[test]
    fn our_own_changes_back_and_forth_are_no_fight() {
        let (now, mut backoff) = (Instant::now(), ConflictBackoff::default());
        for value in ["a", "b"].repeat(9) {
            assert_eq!(backoff.due(&[change("addresses", value)], now), now);
            backoff.record(vec![change("addresses", value)], now);
        }
    }
}
