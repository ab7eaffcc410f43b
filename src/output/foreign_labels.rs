//! The labels that hold someone else's value on the Node.
//!
//! They are remembered across a reboot, since `kubelet.env` is written before the Node can be read.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::json;
use crate::context::Context;
use crate::error::Error;
use crate::host::{read_given, replace_files};
use crate::model::Identity;

const FILE: &str = "foreign-labels.json";
const LIMIT: u64 = 1 << 20;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ForeignLabels {
    instance_id: Option<String>,
    keys: BTreeSet<String>,
}

impl ForeignLabels {
    pub fn load(context: &Context, identity: &Identity) -> BTreeSet<String> {
        let applies = context.settings.sync.enabled && !context.settings.sync.overwrite_labels;
        let read = || serde_json::from_slice::<Self>(&read_given(&context.state_dir().join(FILE), LIMIT).ok()?).ok();
        applies.then(read).flatten().filter(|saved| saved.instance_id == identity.instance_id).unwrap_or_default().keys
    }

    pub fn save(context: &Context, identity: &Identity, keys: &BTreeSet<String>) -> Result<(), Error> {
        let path = context.state_dir().join(FILE);
        if keys.is_empty() && !path.exists() {
            return Ok(());
        }
        let saved = Self { instance_id: identity.instance_id.clone(), keys: keys.clone() };
        replace_files(&[(path, json(&saved))]).map(drop).map_err(Error::from)
    }
}
