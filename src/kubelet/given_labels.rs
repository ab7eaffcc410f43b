//! The label values that `kubelet.env` has held. A running kubelet keeps its flags, and may put any of them on the
//! Node long after the cloud has moved on.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{FILE_LIMIT, KubeletFlags};
use crate::context::Context;
use crate::host::{WriteError, read_given, replace_files};
use crate::model::Identity;

const FILE: &str = "given-labels.json";
/// For each key.
const MOST_VALUES: usize = 8;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GivenLabels {
    instance_id: Option<String>,
    /// By key, oldest first.
    pub values: BTreeMap<String, Vec<String>>,
}

impl GivenLabels {
    /// The present ones too.
    pub fn load(context: &Context, identity: &Identity) -> Self {
        let bytes = read_given(&context.state_dir().join(FILE), FILE_LIMIT).unwrap_or_default();
        let saved =
            serde_json::from_slice::<Self>(&bytes).ok().filter(|saved| saved.instance_id == identity.instance_id);
        let mut values = saved.unwrap_or_default().values;
        for (key, value) in KubeletFlags::read(&context.output_dir()).unwrap_or_default().labels {
            let earlier = values.entry(key).or_default();
            earlier.retain(|other| *other != value);
            earlier.push(value);
            earlier.drain(..earlier.len().saturating_sub(MOST_VALUES));
        }
        Self { instance_id: identity.instance_id.clone(), values }
    }

    /// Saves them if `next` is about to take one out of `kubelet.env`.
    pub fn save_before(next: &KubeletFlags, context: &Context, identity: &Identity) -> Result<(), WriteError> {
        let present = KubeletFlags::read(&context.output_dir()).unwrap_or_default().labels;
        if present.iter().all(|(key, value)| next.labels.get(key) == Some(value)) {
            return Ok(());
        }
        let json = serde_json::to_string_pretty(&Self::load(context, identity)).unwrap_or_default() + "\n";
        replace_files(&[(context.state_dir().join(FILE), json)]).map(drop)
    }
}
