//! The config file for k3s or RKE2. It holds only what the operator has not set.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use crate::config::{Target, yaml};
use crate::context::Context;
use crate::host::read_given;
use crate::kubelet::selection::Selection;
use crate::kubelet::{FILE_LIMIT, Installer, KubeletFlags, hook};
use crate::model::text::printable;

/// In `output-dir`.
pub fn file_name(target: Target) -> String {
    format!("{}.yaml", target.name())
}

/// The file's path in `folder`, and its content.
pub fn file(folder: &Path, context: &Context, target: Target, flags: KubeletFlags) -> (PathBuf, String) {
    let (path, name) = (folder.join(file_name(target)), target.name());
    let mut text = format!("# Written by nodemeta. It leaves out what {name}'s own options set.\n");
    let started = hook::last_unit(folder);
    match Installer::of_target(target).map(|installer| installer.kubelet(&context.host.root, started.as_deref())) {
        Some(Ok(kubelet)) => text += &options(Selection::new(context, &kubelet, flags).given),
        Some(Err(why)) => {
            text += &format!("# It is empty, because those cannot be read: {}\n", printable(&why.to_string()));
            // Once, not at every refresh.
            if !read_given(&path, FILE_LIMIT).is_ok_and(|written| written == text.as_bytes()) {
                tracing::warn!("{name} gets nothing from nodemeta, because its own options cannot be read: {why}");
            }
        }
        None => {}
    }
    (path, text)
}

fn options(flags: KubeletFlags) -> String {
    let mut options: Map<String, Value> = Map::new();
    if !flags.labels.is_empty() {
        options
            .insert("node-label+".into(), flags.labels.iter().map(|(key, value)| format!("{key}={value}")).collect());
    }
    if let Some(node_ip) = flags.node_ip {
        options.insert("node-ip".into(), json!(node_ip));
    }
    if let Some(id) = flags.provider_id {
        options.insert("kubelet-arg+".into(), json!([format!("provider-id={id}")]));
    }
    if options.is_empty() { String::new() } else { yaml::to_string(&options) }
}
