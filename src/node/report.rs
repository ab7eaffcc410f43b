//! Says each thing once.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Instant;

use super::conflict_backoff::ConflictBackoff;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Severity {
    Info,
    Warning,
}

/// A line for the log, an Event on the Node, or both. It does not name the Node.
#[derive(Debug, Clone, PartialEq)]
pub struct Message {
    pub severity: Severity,
    pub text: String,
    pub is_logged: bool,
    /// The Event's reason.
    pub event: Option<&'static str>,
}

impl Message {
    pub(super) fn info(text: impl Into<String>) -> Self {
        Self { severity: Severity::Info, text: text.into(), is_logged: true, event: None }
    }

    pub(super) fn warning(text: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::info(text) }
    }

    pub(super) fn with_event(self, reason: &'static str) -> Self {
        Self { event: Some(reason), ..self }
    }
}

/// A message that holds for a while.
pub(super) struct Condition {
    /// The same for each wording of the condition.
    identity: u64,
    /// Events about one subject are spaced out.
    subject: String,
    message: Message,
}

impl Condition {
    pub fn new(subject: String, identity: &str, message: Message) -> Self {
        let mut hasher = DefaultHasher::new();
        identity.hash(&mut hasher);
        Self { identity: hasher.finish(), subject, message }
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.identity == other.identity
    }
}

impl From<Message> for Condition {
    fn from(message: Message) -> Self {
        Self::new(message.text.clone(), &message.text.clone(), message)
    }
}

/// What has been said about one Node.
#[derive(Debug, Default)]
pub(super) struct Reported {
    identities: Vec<u64>,
    /// Others can make a difference come and go as fast as they like.
    events: ConflictBackoff,
}

impl Reported {
    /// Takes all that holds now, and gives what did not hold before.
    pub fn news(&mut self, conditions: Vec<Condition>, makes_events: bool, now: Instant) -> Vec<Message> {
        let known = std::mem::replace(&mut self.identities, conditions.iter().map(|it| it.identity).collect());
        self.events.forget_old(now);
        let mut news = Vec::new();
        for Condition { subject, mut message, .. } in conditions.into_iter().filter(|it| !known.contains(&it.identity))
        {
            let change = vec![(subject, None)];
            message.event.take_if(|_| !makes_events || self.events.due(&change, now) > now);
            if message.event.is_some() {
                self.events.record(change, now);
            }
            news.push(message);
        }
        news
    }
}
