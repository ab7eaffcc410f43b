//! Output files that another instance wrote, as a clone inherits them where `output-dir` is on the disk.

use std::io::ErrorKind;

use serde::Deserialize;

use super::files::{IDENTITY, KUBELET_ENV, rewrite_target};
use crate::cloud;
use crate::config::Target;
use crate::context::Context;
use crate::discover::firmware_id;
use crate::error::Error;
use crate::host::{WriteError, read_given};
use crate::kubelet::target;
use crate::model::text::excerpt;
use crate::model::{Identity, Warning, same_uuid};

const LIMIT: u64 = 16 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StaleFiles {
    cloud: String,
    instance_id: String,
}

impl StaleFiles {
    /// `known` is what a discovery has learnt, even one that failed. Without it, the firmware tells.
    pub async fn find(context: &Context, known: Option<&Identity>) -> Option<Self> {
        let written: Self =
            serde_json::from_slice(&read_given(&context.output_dir().join(IDENTITY), LIMIT).ok()?).ok()?;
        let own_id = match known {
            Some(known)
                if known
                    .warnings
                    .iter()
                    .any(|it| matches!(it, Warning::UnconfirmedId(_) | Warning::ContradictedId { .. })) =>
            {
                return None;
            }
            Some(known) => known.instance_id.clone()?,
            None if context.settings.instance_id.is_some() => return None,
            None => firmware_id(cloud::named(&written.cloud)?, context).await?,
        };
        (!same_uuid(&own_id, &written.instance_id)).then_some(written)
    }

    pub fn remove(self, context: &Context) -> Result<(), Error> {
        let folder = context.output_dir();
        let remove = |name: &str| match std::fs::remove_file(folder.join(name)) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(WriteError { path: folder.join(name), cause }),
            _ => Ok(()),
        };
        remove(KUBELET_ENV)?;
        // A link points at it, and k3s does not start with one that dangles.
        for target in [Target::K3s, Target::Rke2].into_iter().filter(|it| folder.join(target::file_name(*it)).exists())
        {
            rewrite_target(context, target)?;
        }
        // Last, so that a run which is cut short leaves the evidence.
        remove(IDENTITY)?;
        tracing::warn!("removed the files of instance {} from {}", excerpt(&self.instance_id), folder.display());
        Ok(())
    }
}
