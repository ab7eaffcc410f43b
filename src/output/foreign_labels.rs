//! The labels that hold someone else's value on the Node.
//!
//! They are remembered across a reboot, since `kubelet.env` is written before the Node can be read.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::json;
use crate::context::Context;
use crate::error::Error;
use crate::host::{read_given, replace_files};
use crate::kubelet::NodeAccess;
use crate::model::labels::FIELDS;
use crate::model::{Field, Identity};

const FILE: &str = "foreign-labels.json";
const LIMIT: u64 = 1 << 20;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ForeignLabels {
    instance_id: Option<String>,
    keys: BTreeSet<String>,
}

impl ForeignLabels {
    /// A Node that is older than nodemeta and has never been read may hold any label that a kubelet overwrites.
    pub fn load(context: &Context, identity: &Identity) -> BTreeSet<String> {
        if !context.settings.sync.enabled || context.settings.sync.overwrite_labels {
            return BTreeSet::new();
        }
        let read = || serde_json::from_slice::<Self>(&read_given(&context.state_dir().join(FILE), LIMIT).ok()?).ok();
        match read().filter(|saved| saved.instance_id == identity.instance_id) {
            Some(saved) => saved.keys,
            None if NodeAccess::was_member_before(context) => {
                let overwritten = FIELDS.iter().filter(|(field, _)| *field != Field::HostId);
                overwritten.flat_map(|(_, keys)| keys.iter().map(|key| (*key).to_owned())).collect()
            }
            None => BTreeSet::new(),
        }
    }

    /// Even with no keys, since the file also shows that the Node has been read.
    pub fn save(context: &Context, identity: &Identity, keys: &BTreeSet<String>) -> Result<(), Error> {
        let path = context.state_dir().join(FILE);
        let saved = Self { instance_id: identity.instance_id.clone(), keys: keys.clone() };
        replace_files(&[(path, json(&saved))]).map(drop).map_err(Error::from)
    }
}
