//! The last live value of each field, kept on disk for a boot on which no live source answers.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::STATE_DIR;
use crate::context::Context;
use crate::error::Error;
use crate::host::{read_given, replace_files};
use crate::model::{Assessment, Conventions, Facts, Failure, Known, Report, SourceName};

const FILE: &str = "state.json";
const FORMAT_VERSION: u32 = 1;
const LIMIT: u64 = 1 << 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    state_version: u32,
    cloud: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    type_spelling: Option<String>,
    facts: Facts,
    /// The API has said that the id in `facts` is not this machine's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_contradicted: bool,
}

impl State {
    pub(super) fn load(context: &Context) -> Result<Self, Failure> {
        let Context { host, settings, .. } = context;
        host.recorder.observe_now("state", || {
            let (shown, bytes) = match &settings.state_dir {
                Some(folder) => (folder.join(FILE), read_given(&folder.join(FILE), LIMIT)?),
                None => (PathBuf::from(STATE_DIR).join(FILE), host.root.read(format!("{STATE_DIR}/{FILE}"), LIMIT)?),
            };
            let state =
                serde_json::from_slice::<Self>(&bytes).ok().filter(|state| state.state_version == FORMAT_VERSION);
            // A restored copy of this disk has the same id under another VM id, which must not become its provider ID.
            let state = state.map(|state| Self { facts: Facts { vmid: Known::Unknown, ..state.facts }, ..state });
            state.ok_or_else(|| {
                Failure::Fatal(format!(
                    "{} is damaged, or from a newer nodemeta; the next live answer replaces it",
                    shown.display()
                ))
            })
        })
    }

    pub fn is_contradicted(&self) -> bool {
        self.is_contradicted
    }

    pub fn exists(context: &Context) -> bool {
        Self::is_in(&context.state_dir())
    }

    pub fn is_in(state_dir: &Path) -> bool {
        state_dir.join(FILE).exists()
    }

    pub fn save(&self, context: &Context) -> Result<(), Error> {
        let path = context.state_dir().join(FILE);
        let json = serde_json::to_string_pretty(self).unwrap_or_default() + "\n";
        replace_files(&[(path, json)]).map(drop).map_err(Error::from)
    }

    pub(super) fn facts(&self, conventions: &Conventions) -> Result<Facts, Failure> {
        let Some(id) = self.facts.instance_id.clone().filter(|_| self.cloud == conventions.cloud) else {
            return Err(Failure::Absent("it was saved on another cloud".into()));
        };
        if self.is_contradicted {
            let why = format!("when the API last answered, it did not know this machine as instance {id}");
            return Err(Failure::NotThisMachine { id, why });
        }
        let mut facts = self.facts.clone();
        if self.type_spelling.as_deref() != conventions.type_spelling {
            facts.instance_type = Known::Unknown;
        }
        Ok(facts)
    }

    /// The live answers over the earlier state. `None` if there is no live answer about a sure instance.
    pub(super) fn after(Assessment { reports, resolved, .. }: &Assessment, conventions: &Conventions) -> Option<Self> {
        let accepted = |source| {
            reports.iter().find(|report| report.source == source && resolved.accepted.contains(&source))?.answer()
        };
        let state = |facts, is_contradicted| Self {
            state_version: FORMAT_VERSION,
            cloud: conventions.cloud.into(),
            type_spelling: conventions.type_spelling.map(str::to_owned),
            facts,
            is_contradicted,
        };
        let api_failure = reports.iter().find(|report| report.source == SourceName::Api).and_then(Report::failure);
        if let Some(Failure::NotThisMachine { id, .. }) = api_failure.filter(|_| !resolved.id_is_sure) {
            return Some(state(Facts::with_id(id.clone()), true));
        }
        let mut facts = Facts::with_id(resolved.facts.instance_id.clone().filter(|_| resolved.id_is_sure)?);
        for live in [SourceName::Api, SourceName::MetadataService].into_iter().filter_map(accepted) {
            facts.fill_from(&live.facts);
        }
        if !facts.describe_instance() {
            return None;
        }
        if let Some(earlier) = accepted(SourceName::State) {
            facts.fill_from(&still_valid(&earlier.facts, &facts));
        }
        // Whoever reads the state is running.
        facts.state = Known::Unknown;
        Some(state(facts, false))
    }
}

/// `earlier` without the details that `live` shows to be out of date, though it has none of its own.
fn still_valid(earlier: &Facts, live: &Facts) -> Facts {
    let mut kept = earlier.clone();
    if !live.instance_type.is_unknown() && live.instance_type != earlier.instance_type {
        kept.resources = Known::Unknown;
    }
    let (before, now) = (earlier.macs.items(), live.macs.items());
    if !now.is_empty() && (before.len() != now.len() || now.iter().any(|mac| !before.contains(mac))) {
        kept.nics = Known::Unknown;
    }
    kept
}
