//! The sources, and how asking one can turn out.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Facts;

/// In order of rank: the first that knows a field wins it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum SourceName {
    Override,
    Api,
    MetadataService,
    State,
    ConfigDrive,
    InstanceIdFile,
    CloudInit,
    Dmi,
    Host,
}

impl SourceName {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn is_live(self) -> bool {
        matches!(self, Self::Api | Self::MetadataService)
    }

    /// Written once, so it may have missed a resize or a migration.
    pub fn is_snapshot(self) -> bool {
        matches!(self, Self::ConfigDrive | Self::InstanceIdFile | Self::CloudInit)
    }
}

/// Why a read gave nothing. The text is shown to users and must hold no secret.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
pub enum Failure {
    /// It is not there, which is normal.
    #[error("{0}")]
    Absent(String),
    /// Trying again would not help.
    #[error("{0}")]
    Fatal(String),
    /// The API has no instance with this id, or has one that is another machine.
    #[error("{why}")]
    NotThisMachine { id: String, why: String },
    /// No connection was made, so trying again soon loads nobody.
    #[error("{0}")]
    Unreachable(String),
    /// A server failed. Back off, for at least `after` if it asked.
    #[error("{why}")]
    Retry {
        why: String,
        #[serde(skip)]
        after: Option<Duration>,
    },
}

impl Failure {
    pub fn retry(why: impl Into<String>) -> Self {
        Self::Retry { why: why.into(), after: None }
    }

    /// A read that was still waiting when its time ran out.
    pub fn silent() -> Self {
        Self::retry("gave no answer in time")
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent(_))
    }

    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Retry { .. })
    }

    /// The same failure with other words.
    pub fn reword(mut self, change: impl FnOnce(&str) -> String) -> Self {
        let (Self::Absent(why)
        | Self::Fatal(why)
        | Self::Unreachable(why)
        | Self::Retry { why, .. }
        | Self::NotThisMachine { why, .. }) = &mut self;
        *why = change(why);
        self
    }
}

/// What an answer needs before it counts as being about this machine.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Trust {
    /// Nothing: it belongs to this boot.
    #[default]
    Direct,
    /// That nothing contradicts it: it is a file that a clone may inherit, or the UUID of firmware that names no cloud.
    Provisional,
    /// That no source names another instance now: a live one told it to this process earlier.
    Remembered,
    /// Another source's confirmation, since it survives cloning.
    MaybeStale,
    /// Another source's confirmation or a local address, since a guest behind NAT can reach its outer VM's metadata.
    Unverified,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Answer {
    pub facts: Facts,
    pub trust: Trust,
    /// Why a part is missing.
    pub incomplete: Option<Failure>,
}

impl From<Facts> for Answer {
    fn from(facts: Facts) -> Self {
        Self { facts, ..Self::default() }
    }
}

/// How one source turned out.
#[derive(Debug, Clone, PartialEq)]
pub struct Report {
    pub source: SourceName,
    pub outcome: Result<Answer, Failure>,
    pub elapsed: Duration,
    pub attempts: u32,
}

impl Report {
    pub fn new(source: SourceName, outcome: Result<Answer, Failure>) -> Self {
        Self { source, outcome, elapsed: Duration::ZERO, attempts: 1 }
    }

    pub fn answer(&self) -> Option<&Answer> {
        self.outcome.as_ref().ok()
    }

    /// Why the source gave nothing, or not everything.
    pub fn failure(&self) -> Option<&Failure> {
        match &self.outcome {
            Ok(answer) => answer.incomplete.as_ref(),
            Err(failure) => Some(failure),
        }
    }

    /// A failure that is worth a warning.
    pub fn error(&self) -> Option<&Failure> {
        self.failure().filter(|failure| !failure.is_absent())
    }
}
