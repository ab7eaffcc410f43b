//! Recording reads for a capture, and replaying them from one.

use std::collections::BTreeMap;
use std::sync::Mutex;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{json_size, lock};
use crate::model::Failure;

const FORMAT_VERSION: u32 = 1;

/// What a read returns. Its serialised form is part of the capture format, and must hold no secret.
pub trait Recordable: Serialize + DeserializeOwned {}

impl<T: Serialize + DeserializeOwned> Recordable for T {}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Read {
    Got(Value),
    Failed(Failure),
}

/// The content of `capture.json`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Capture {
    capture_version: u32,
    /// The settings that shaped the answer.
    pub settings: BTreeMap<String, Vec<String>>,
    reads: BTreeMap<String, Read>,
}

impl Capture {
    pub const FILE: &str = "capture.json";
    pub const LIMIT: u64 = 8 << 20;

    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        if let Some(excess) = json_size::excess(bytes, json_size::REPLY_BUDGET) {
            return Err(format!("it is too large: it holds {excess}"));
        }
        let capture: Self =
            serde_json::from_slice(bytes).map_err(|e| format!("it is damaged ({e}); capture the node again"))?;
        if capture.capture_version > FORMAT_VERSION {
            return Err("a newer nodemeta made it; upgrade this one".into());
        }
        Ok(capture)
    }
}

#[derive(Debug, Default)]
pub enum Recorder {
    #[default]
    Off,
    Recording(Mutex<BTreeMap<String, Read>>),
    Replaying(BTreeMap<String, Read>),
}

impl Recorder {
    pub fn recording() -> Self {
        Self::Recording(Mutex::default())
    }

    pub fn replaying(capture: Capture) -> Self {
        Self::Replaying(capture.reads)
    }

    pub fn is_replaying(&self) -> bool {
        matches!(self, Self::Replaying(_))
    }

    pub fn to_capture(&self, settings: BTreeMap<String, Vec<String>>) -> Capture {
        let reads = match self {
            Self::Off => BTreeMap::new(),
            Self::Recording(reads) => lock(reads).clone(),
            Self::Replaying(reads) => reads.clone(),
        };
        Capture { capture_version: FORMAT_VERSION, settings, reads }
    }

    pub fn observe_now<T: Recordable>(
        &self,
        key: &str,
        read: impl FnOnce() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.replay(key).unwrap_or_else(|| self.record(key, read()))
    }

    /// On a replay, `read` is never polled.
    pub async fn observe<T: Recordable>(
        &self,
        key: &str,
        read: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        if let Some(replayed) = self.replay(key) {
            return replayed;
        }
        if let Self::Recording(reads) = self {
            // This stands if the read is given up before it ends.
            lock(reads).entry(key.to_owned()).or_insert(Read::Failed(Failure::silent()));
        }
        self.record(key, read.await)
    }

    /// For a value that holds secrets: only what `public` makes of it is recorded.
    pub fn observe_private<T: Recordable>(
        &self,
        key: &str,
        read: impl FnOnce() -> Result<T, Failure>,
        public: impl FnOnce(&T) -> T,
    ) -> Result<T, Failure> {
        self.replay(key).unwrap_or_else(|| {
            let result = read();
            let _recorded = self.record(key, result.as_ref().map(public).map_err(Failure::clone));
            result
        })
    }

    fn record<T: Recordable>(&self, key: &str, result: Result<T, Failure>) -> Result<T, Failure> {
        if let Self::Recording(reads) = self {
            let read = match &result {
                Ok(value) => Read::Got(serde_json::to_value(value).unwrap_or_default()),
                Err(failure) => Read::Failed(failure.clone()),
            };
            lock(reads).insert(key.to_owned(), read);
        }
        result
    }

    fn replay<T: Recordable>(&self, key: &str) -> Option<Result<T, Failure>> {
        let Self::Replaying(reads) = self else { return None };
        Some(match reads.get(key) {
            Some(Read::Got(value)) => {
                T::deserialize(value).map_err(|e| Failure::Fatal(format!("the capture's \"{key}\" is damaged: {e}")))
            }
            Some(Read::Failed(failure)) => Err(failure.clone()),
            None => Err(Failure::Absent(format!("the capture has no \"{key}\""))),
        })
    }
}
