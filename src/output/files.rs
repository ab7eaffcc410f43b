//! The files in `output-dir`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::json;
use crate::config::Target;
use crate::context::Context;
use crate::error::Error;
use crate::host::replace_files;
use crate::kubelet::{GivenLabels, KubeletFlags, target};
use crate::model::Identity;

pub(super) const KUBELET_ENV: &str = "kubelet.env";
pub(super) const IDENTITY: &str = "identity.json";

/// Returns the files that changed.
pub fn write_files(context: &Context, identity: &Identity, withheld: &BTreeSet<String>) -> Result<Vec<PathBuf>, Error> {
    let folder = context.output_dir();
    let flags = KubeletFlags::new(identity, context.settings.publish, withheld);
    // A state folder that cannot be written is reported with the state, and must not cost the kubelet its flags.
    GivenLabels::save_before(&flags, context, identity).ok();
    let mut files = vec![(folder.join(KUBELET_ENV), flags.env_file()), (folder.join(IDENTITY), json(identity))];
    files.extend(context.settings.target.map(|target| target::file(&folder, context, target, flags)));
    replace(&files)
}

/// Rewrites the target's file from `kubelet.env`, for the operator's options as they are now.
pub(super) fn rewrite_target(context: &Context, target: Target) -> Result<Vec<PathBuf>, Error> {
    let folder = context.output_dir();
    let flags = KubeletFlags::read(&folder).map_err(|failure| Error::Failed(failure.to_string()))?;
    replace(&[target::file(&folder, context, target, flags)])
}

fn replace(files: &[(PathBuf, String)]) -> Result<Vec<PathBuf>, Error> {
    replace_files(files).map_err(Error::from)
}
