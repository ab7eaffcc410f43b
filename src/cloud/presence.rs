//! What a cloud says about one instance, exactly enough to delete a Node on.

use crate::model::{Facts, InstanceState, Known};

#[derive(Debug)]
pub enum Presence {
    Present(Box<Facts>, Power),
    /// The cloud says that it was deleted, for good.
    Deleted,
    /// Deleted, but it can be restored.
    Recoverable,
    /// Not found. It may be alive where these credentials cannot see.
    Unseen,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Power {
    /// Running, paused, suspended, or in any state that we do not know.
    NotOff,
    /// Off, but a task such as a start may be under way.
    Off,
    OffWithNoTask,
}

impl Power {
    /// As far as the facts alone tell.
    pub fn of(facts: &Facts) -> Self {
        if facts.state == Known::Value(InstanceState::Stopped) { Self::Off } else { Self::NotOff }
    }
}

impl Presence {
    pub fn into_facts(self) -> Option<Facts> {
        if let Self::Present(facts, _) = self { Some(*facts) } else { None }
    }

    /// `has_no_task` is the cloud's word that nothing is under way.
    pub fn of(facts: Option<Facts>, has_no_task: bool) -> Self {
        let Some(facts) = facts else { return Self::Unseen };
        let power = match Power::of(&facts) {
            Power::Off if has_no_task => Power::OffWithNoTask,
            power => power,
        };
        Self::Present(Box::new(facts), power)
    }
}
