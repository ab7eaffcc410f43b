//! What the kubelet's own flags, and the config files that they name, decide.

use serde::Deserialize;

use super::FILE_LIMIT;
use super::layout::{Kubelet, LayoutError};
use super::options::Options;
use super::selection::Reason;
use super::unit::Unit;
use crate::config::{typed_text, yaml};
use crate::host::Root;
use crate::model::Failure;

pub(super) fn read(root: &Root, unit: &Unit, flags: &Options) -> Kubelet {
    let hostname_override = flags.last("hostname-override").filter(|name| !name.contains(['$', '%']));
    Kubelet {
        kubeconfig: flags.last("kubeconfig").map(|path| unit.absolute(path)),
        hostname_override: hostname_override.map(|name| name.trim().to_lowercase()),
        external: flags.last("cloud-provider").is_some(),
        labels: flags.keys("node-labels"),
        node_ip: flags.decided_by(&["node-ip"]),
        provider_id: own_provider_id(root, flags, |path| unit.absolute(path)),
        ..Kubelet::default()
    }
}

/// Where the operator gives the kubelet a provider ID, if anywhere.
pub(super) fn own_provider_id(root: &Root, flags: &Options, absolute: impl Fn(&str) -> String) -> Option<Reason> {
    flags.decided_by(&["provider-id"]).or_else(|| {
        let in_file = flags.last("config").and_then(|path| provider_id_in(root, absolute(path)));
        in_file.or_else(|| provider_id_below(root, absolute(flags.last("config-dir")?)))
    })
}

/// In a folder of config files, which the kubelet reads with its subfolders.
pub(super) fn provider_id_below(root: &Root, folder: String) -> Option<Reason> {
    if folder.contains(['$', '%']) {
        return Some(Reason::Layout(LayoutError::Pattern { path: folder }));
    }
    root.list(&folder).iter().map(|name| format!("{folder}/{name}")).find_map(|path| {
        if root.resolve_folder(&path).symlink_metadata().is_ok_and(|entry| entry.is_dir()) {
            provider_id_below(root, path)
        } else if path.ends_with(".conf") {
            provider_id_in(root, path)
        } else {
            None
        }
    })
}

/// Our flag would beat the file for good, so a file that cannot be read counts too.
fn provider_id_in(root: &Root, path: String) -> Option<Reason> {
    #[derive(Deserialize)]
    struct Config {
        #[serde(rename = "providerID")]
        provider_id: Option<String>,
    }
    if path.contains(['$', '%']) {
        return Some(Reason::Layout(LayoutError::Pattern { path }));
    }
    let config = match root.read(&path, FILE_LIMIT) {
        Ok(bytes) => typed_text(&bytes).and_then(yaml::parse::<Option<Config>>),
        Err(Failure::Absent(_)) => return None,
        Err(failure) => return Some(Reason::Layout(failure.into())),
    };
    match config {
        Ok(config) => config?.provider_id.filter(|id| !id.is_empty()).map(|_| Reason::ConfigFile(path)),
        Err(why) => Some(Reason::Layout(LayoutError::Malformed { path, why })),
    }
}
