//! The files in `output-dir`.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::PathBuf;

use super::{NodeIps, json};
use crate::config::Target;
use crate::context::Context;
use crate::error::Error;
use crate::host::replace_files;
use crate::kubelet::{GivenLabels, KubeletFlags, target};
use crate::model::Identity;

pub(super) const KUBELET_ENV: &str = "kubelet.env";
pub(super) const IDENTITY: &str = "identity.json";

/// What goes into `kubelet.env`. `of_node` are the Node's InternalIPs, if it has just been read.
pub fn kubelet_flags(
    context: &Context,
    identity: &Identity,
    withheld: &BTreeSet<String>,
    of_node: Option<&[IpAddr]>,
) -> KubeletFlags {
    let mut flags = KubeletFlags::new(identity, context.settings.publish, withheld);
    flags.node_ip.take_if(|_| NodeIps::might_be_moved(context, identity, of_node));
    flags
}

/// For a bad cloud config. A kubelet that starts without a provider ID may get another for good, as from k3s.
pub fn write_provider_id_alone(context: &Context, identity: &Identity) -> Result<(), Error> {
    let has_no_flags = KubeletFlags::read(&context.output_dir()) == Ok(KubeletFlags::default());
    if has_no_flags && context.settings.publish.provider_id && !context.settings.dry_run {
        write_files(context, identity, &BTreeSet::new(), None)?;
        tracing::warn!("the kubelet gets only its provider ID until the cloud config is corrected");
    }
    Ok(())
}

/// Returns the files that changed.
pub fn write_files(
    context: &Context,
    identity: &Identity,
    withheld: &BTreeSet<String>,
    of_node: Option<&[IpAddr]>,
) -> Result<Vec<PathBuf>, Error> {
    let folder = context.output_dir();
    let flags = kubelet_flags(context, identity, withheld, of_node);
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
