//! The config file for k3s or RKE2. It holds only what the operator has not set.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::KubeletFlags;
use crate::config::{self, Target, typed_text};
use crate::context::Context;
use crate::host::{Root, read_given};
use crate::kubelet::Unit;
use crate::model::text::printable;
use crate::model::{Failure, Family, Interfaces, IpFamily};

/// It sorts last, since a later file's list would replace ours.
const LINK_NAME: &str = "zz-nodemeta.yaml";
const LIMIT: u64 = 1 << 20;
/// With any of these, the node IP is already decided.
const NODE_IP_OPTIONS: [&str; 6] = ["node-ip", "i", "flannel-iface", "vpn-auth", "vpn-auth-file", VARIABLE];
/// Stands among the options for a variable on the command line, which could hold any of them.
const VARIABLE: &str = "$";

/// In `output-dir`.
pub fn file_name(target: Target) -> String {
    format!("{}.yaml", target.name())
}

pub fn main_config(target: Target) -> String {
    format!("/etc/rancher/{}/config.yaml", target.name())
}

/// The link through which the target reads our file.
pub fn link(target: Target) -> String {
    format!("{}.d/{LINK_NAME}", main_config(target))
}

pub fn units(target: Target) -> &'static [&'static str] {
    match target {
        Target::K3s => &["k3s.service", "k3s-agent.service"],
        Target::Rke2 => &["rke2-server.service", "rke2-agent.service"],
    }
}

/// The file's path in `folder`, and its content.
pub fn file(folder: &Path, context: &Context, target: Target, flags: KubeletFlags) -> (PathBuf, String) {
    let (path, name) = (folder.join(file_name(target)), target.name());
    let mut text = format!("# Written by nodemeta. It leaves out what {name}'s own options set.\n");
    match OwnOptions::read(&context.host.root, target).map(|own| own.additions(flags, may_be_dual_stack(context))) {
        Ok(additions) if additions.is_empty() => {}
        Ok(additions) => text += &config::yaml::to_string(&additions),
        Err(why) => {
            text += &format!("# It is empty, because those cannot be read: {}\n", printable(&why));
            // Once, not at every refresh.
            if !read_given(&path, LIMIT).is_ok_and(|written| written == text.as_bytes()) {
                tracing::warn!("{name} gets nothing from nodemeta, because its own options cannot be read: {why}");
            }
        }
    }
    (path, text)
}

/// Whether this machine could be in a dual-stack cluster, and no setting says what its node IPs are.
fn may_be_dual_stack(context: &Context) -> bool {
    let has_both = |local: std::sync::Arc<Interfaces>| {
        let families = [Family::V4, Family::V6];
        let links = || families.iter().filter_map(|family| local.default_link(*family));
        families.iter().all(|family| links().any(|link| link.usable_ips().any(|ip| Family::of(ip) == *family)))
    };
    let node = &context.settings.node;
    node.ip_family == IpFamily::Auto && node.node_ip_from.is_empty() && context.host.interfaces().is_ok_and(has_both)
}

/// The options that the operator gave, in config files and on the unit's command line.
#[derive(Debug, Default)]
pub struct OwnOptions(BTreeMap<String, Vec<String>>);

impl OwnOptions {
    pub fn read(root: &Root, target: Target) -> Result<Self, String> {
        let (mut own, main) = (Self::default(), main_config(target));
        let is_config = |name: &String| [".yaml", ".yml"].iter().any(|end| name.to_ascii_lowercase().ends_with(end));
        let others = root.list(format!("{main}.d")).into_iter().filter(|name| is_config(name) && name != LINK_NAME);
        for path in std::iter::once(main.clone()).chain(others.map(|name| format!("{main}.d/{name}"))) {
            match root.read(&path, LIMIT) {
                Ok(bytes) => own.add_file(&bytes).map_err(|why| format!("{path}: {why}"))?,
                Err(Failure::Absent(_)) => {}
                Err(_) if root.resolve(&path).is_dir() => {}
                Err(failure) => return Err(failure.to_string()),
            }
        }
        // A list on the command line is added to the files' list, and two node IPs of one family are fatal.
        for unit in units(target).iter().filter_map(|name| Unit::read(root, name).ok()) {
            own.add_command_line(&unit.words("ExecStart"));
            let config_variable = format!("{}_CONFIG_FILE=", target.name().to_ascii_uppercase());
            for word in unit.words("Environment") {
                word.strip_prefix(&config_variable).inspect(|path| own.add("config", path));
            }
        }
        Ok(own)
    }

    pub fn values(&self, option: &str) -> impl Iterator<Item = &str> {
        self.0.get(option).into_iter().flatten().map(String::as_str).filter(|value| !value.is_empty())
    }

    fn add_file(&mut self, bytes: &[u8]) -> Result<(), String> {
        let options: Option<BTreeMap<String, Value>> = config::yaml::parse(typed_text(bytes)?)?;
        let text = |value: &Value| match value {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        for (key, value) in options.unwrap_or_default() {
            let values = self.0.entry(key.trim_end_matches('+').to_owned()).or_default();
            if !key.ends_with('+') {
                values.clear();
            }
            values.extend(value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice).iter().map(text));
        }
        Ok(())
    }

    fn add(&mut self, option: &str, value: &str) {
        self.0.entry(option.to_owned()).or_default().push(value.to_owned());
    }

    fn add_command_line(&mut self, words: &[String]) {
        words.iter().filter(|word| word.starts_with(VARIABLE)).for_each(|word| self.add(VARIABLE, word));
        for (at, word) in words.iter().enumerate().filter(|(_, word)| word.starts_with('-')) {
            let (word, next) = (word.trim_start_matches('-'), words.get(at + 1).map_or("", String::as_str));
            let (option, value) = word.split_once('=').unwrap_or((word, next));
            self.add(option, value);
        }
    }

    /// Whether a list of `KEY=VALUE` has this key.
    fn names(&self, list: &str, key: &str) -> bool {
        let mut items = self.values(list).flat_map(|value| value.split(','));
        items.any(|item| item.trim().trim_start_matches('-').split('=').next() == Some(key))
    }

    fn allows_node_ip(&self, node_ip: &str, may_be_dual_stack: bool) -> bool {
        let decided = NODE_IP_OPTIONS.iter().any(|option| self.values(option).next().is_some());
        // The target does not start without a node IP of each of its pods' families, which only a server's options name.
        let is_v6 = |address: &str| address.contains(':');
        let pods: Vec<bool> = self.values("cluster-cidr").flat_map(|list| list.split(',')).map(is_v6).collect();
        let has = |family: &bool| node_ip.split(',').any(|address| is_v6(address) == *family);
        let fits = if pods.is_empty() { !may_be_dual_stack } else { pods.iter().all(has) };
        fits && !decided && !self.names("kubelet-arg", "node-ip")
    }

    fn additions(&self, flags: KubeletFlags, may_be_dual_stack: bool) -> Map<String, Value> {
        let mut additions = Map::new();
        let labels = flags.labels.iter().filter(|(key, _)| !self.names("node-label", key));
        let labels: Vec<String> = labels.map(|(key, value)| format!("{key}={value}")).collect();
        if !labels.is_empty() {
            additions.insert("node-label+".into(), json!(labels));
        }
        if let Some(node_ip) = flags.node_ip.filter(|node_ip| self.allows_node_ip(node_ip, may_be_dual_stack)) {
            additions.insert("node-ip".into(), json!(node_ip));
        }
        if let Some(id) = flags.provider_id.filter(|_| !self.names("kubelet-arg", "provider-id")) {
            additions.insert("kubelet-arg+".into(), json!([format!("provider-id={id}")]));
        }
        additions
    }
}
