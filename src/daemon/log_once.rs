//! Logs a condition when it begins, and not again while it lasts.

use std::cell::RefCell;
use std::collections::BTreeMap;

/// The lines that hold now, by topic.
#[derive(Default)]
pub struct LogOnce(RefCell<BTreeMap<&'static str, Vec<String>>>);

impl LogOnce {
    /// Takes all that holds now on a topic, and says whether the last of it has just ended.
    pub fn warn(&self, topic: &'static str, lines: impl IntoIterator<Item = String>) -> bool {
        self.replace(topic, lines, |line| tracing::warn!("{line}"))
    }

    pub fn info(&self, topic: &'static str, lines: impl IntoIterator<Item = String>) -> bool {
        self.replace(topic, lines, |line| tracing::info!("{line}"))
    }

    /// The first line that holds on any of these topics.
    pub fn first(&self, topics: &[&'static str]) -> Option<String> {
        let lines = self.0.borrow();
        topics.iter().find_map(|topic| lines.get(topic)?.first().cloned())
    }

    fn replace(&self, topic: &'static str, lines: impl IntoIterator<Item = String>, log: impl Fn(&String)) -> bool {
        let lines: Vec<_> = lines.into_iter().collect();
        let before = self.0.borrow_mut().insert(topic, lines.clone()).unwrap_or_default();
        lines.iter().filter(|line| !before.contains(line)).for_each(log);
        lines.is_empty() && !before.is_empty()
    }
}
