//! k3s, whose options come from variables, config files and the command line, in that order. RKE2 shares this.

pub mod config_link;
pub mod target;

use serde::Deserialize;
use serde_json::Value;
use serde_with::{Map, serde_as};

use super::Installer;
use crate::config::{Target, typed_text, yaml};
use crate::host::Root;
use crate::kubelet::layout::{Delivery, Kubelet, LayoutError};
use crate::kubelet::options::Options;
use crate::kubelet::selection::Reason;
use crate::kubelet::unit::{Environment, Unit};
use crate::kubelet::{FILE_LIMIT, kubelet_options, redact};
use crate::model::{Failure, Family};

pub(super) const INSTALLER: Installer = Installer {
    name: "k3s",
    // The last is a transient unit, in which k3s-ansible first starts a server.
    units: &["k3s.service", "k3s-agent.service", "k3s-init.service"],
    unit_prefix: Some("k3s"),
    kubeconfig: "/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
    target: Some(Target::K3s),
    read: |root, installer, units| read(root, installer, Target::K3s, units),
    hook: Some(|_| Ok(None)),
};

/// It sorts last, since a later file's list would replace ours.
const LINK_NAME: &str = "zz-nodemeta.yaml";
/// With any of these, the node IP is already decided.
const NODE_IP_OPTIONS: [&str; 5] = ["node-ip", "i", "flannel-iface", "vpn-auth", "vpn-auth-file"];
/// Of the options that matter here, those that are also variables.
const VARIABLES: [&str; 4] = ["data-dir", "node-name", "vpn-auth", "vpn-auth-file"];
const SHOWN: [&str; 8] =
    ["config", "data-dir", "node-name", "node-ip", "node-label", "kubelet-arg", "flannel-iface", "cluster-cidr"];

fn default_config(installer: &Installer) -> String {
    format!("/etc/rancher/{}/config.yaml", installer.name)
}

fn link_beside(config: &str) -> String {
    format!("{config}.d/{LINK_NAME}")
}

/// The server's and the agent's unit share our file, so what either of them sets is left out.
pub(super) fn read(root: &Root, installer: &Installer, target: Target, units: &[Unit]) -> Result<Kubelet, LayoutError> {
    let variable = |option: &str| format!("{}_{option}", installer.name).to_ascii_uppercase().replace('-', "_");
    let (mut options, mut commands) = (Options::default(), Vec::new());
    let (mut config, mut unset) = (None, None);
    // The first unit is read last, so that it wins.
    for unit in units.iter().rev() {
        let (environment, words) = (Environment::read(root, unit)?, unit.command()?);
        for option in VARIABLES {
            environment.get(&variable(option)).inspect(|value| options.add(option, value));
        }
        let command = environment.expand(&words)?;
        let flags = Options::from_words(&command);
        let named = environment.get(&variable("config-file")).or(flags.last("config")).or(flags.last("c"));
        if let Some(path) = named.filter(|path| path.contains("://") || path.contains(['$', '%', '\n'])) {
            // A URL may hold a password.
            return Err(LayoutError::Pattern { path: if path.contains("://") { "a URL" } else { path }.to_owned() });
        }
        config = named.map(|path| unit.absolute(path)).or(config);
        unset = environment.unset(&words).map(|name| Reason::UnsetVariable(name.to_owned())).or(unset);
        commands.push(command);
    }
    let config = config.unwrap_or_else(|| default_config(installer));
    add_files(root, &config, &mut options)?;
    commands.iter().for_each(|command| options.add_words(command));

    // A path can be an item of its own, after its flag.
    let as_word = |item: &str| if item.starts_with('/') { item.to_owned() } else { format!("--{item}") };
    let flags = Options::from_words(&Vec::from_iter(options.values("kubelet-arg").map(as_word)));
    let absolute = |path: &str| units.first().map_or_else(|| path.to_owned(), |unit| unit.absolute(path));
    let data_dir = options.last("d").or(options.last("data-dir")).map(absolute);
    let data_dir = data_dir.unwrap_or_else(|| format!("/var/lib/rancher/{}", installer.name));
    let agent_dir = format!("{}/agent", data_dir.trim_end_matches('/'));
    let pod_ranges = options.values("cluster-cidr").flat_map(|list| list.split(','));
    Ok(Kubelet {
        command: redact::all_values_but(&SHOWN, &commands.pop().unwrap_or_default()),
        kubeconfig: Some(format!("{agent_dir}/kubelet.kubeconfig")),
        node_name: options.last("node-name").map(str::to_owned),
        // They give the kubelet a `--node-ip` of their own choice if they get none, so ours hides no address.
        external: false,
        labels: &options.keys("node-label") | &flags.keys("node-labels"),
        // Lists add up, and two node IPs of one family end the kubelet.
        node_ip: options.decided_by(&NODE_IP_OPTIONS).or(flags.decided_by(&["node-ip"])).or(unset),
        provider_id: kubelet_options::own_provider_id(root, &flags, absolute)
            .or_else(|| kubelet_options::provider_id_below(root, format!("{agent_dir}/etc/kubelet.conf.d"))),
        pod_families: Some(pod_ranges.map(|range| if range.contains(':') { Family::V6 } else { Family::V4 }).collect()),
        delivery: Delivery::ConfigFile { link: link_beside(&config), target },
        ..Kubelet::default()
    })
}

fn add_files(root: &Root, config: &str, options: &mut Options) -> Result<(), LayoutError> {
    let is_config = |name: &String| [".yaml", ".yml"].iter().any(|end| name.to_ascii_lowercase().ends_with(end));
    let others = root.list(format!("{config}.d")).into_iter().filter(|name| is_config(name) && name != LINK_NAME);
    for path in std::iter::once(config.to_owned()).chain(others.map(|name| format!("{config}.d/{name}"))) {
        match root.read(&path, FILE_LIMIT) {
            Ok(bytes) => add_file(&bytes, options).map_err(|why| LayoutError::Malformed { path, why })?,
            Err(Failure::Absent(_)) => {}
            Err(_) if root.resolve(&path).is_dir() => {}
            Err(failure) => return Err(failure.into()),
        }
    }
    Ok(())
}

/// As they read it: only the first document counts, `key+` appends, and any other key replaces an earlier one.
fn add_file(bytes: &[u8], options: &mut Options) -> Result<(), String> {
    let Entries(entries) = yaml::parse(typed_text(bytes)?)?;
    for (key, value) in entries {
        let name = key.trim_end_matches('+');
        if name == key {
            options.clear(name);
        }
        for item in value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice) {
            match item {
                Value::Null => {}
                Value::String(text) => options.add(name, text),
                other => options.add(name, &other.to_string()),
            }
        }
    }
    Ok(())
}

/// A map in its order, with repeated keys.
#[serde_as]
#[derive(Default, Deserialize)]
#[serde(transparent)]
struct Entries(#[serde_as(as = "Map<_, _>")] Vec<(String, Value)>);
