//! Connects the agent to this node's kubelet, with files alone: it discovers nothing and starts nothing.

mod agent_unit;
mod change;
mod distribution;
mod kubeadm;
mod rancher;
mod saved_settings;

use std::path::Path;

use crate::cloud;
use crate::config::OUTPUT_DIR;
use crate::config::settings_file::{self, DEFAULT_PATH};
use crate::config::{ConfigError, Layer, Setting, Settings};
use crate::host::Root;
use crate::kubelet::target;
use agent_unit::AgentUnit;
pub use agent_unit::ENABLED;
pub use change::{Change, Wanted};
pub use distribution::Distribution;
use saved_settings::SettingsFile;

const TMPFILES: &str = "/etc/tmpfiles.d/nodemeta.conf";
const FOLDERS_DROP_IN: &str = "/etc/systemd/system/nodemeta.service.d/10-folders.conf";
const MARK: &str = "# Written by nodemeta setup; --undo removes it.\n";

/// What a distribution needs.
struct Connection {
    changes: Vec<Change>,
    /// The kubelet's, if it is known not to be the usual one.
    kubeconfig: Option<String>,
    /// A file that must exist at every boot, with or without the agent.
    needed_at_boot: Option<String>,
}

/// The changes that are still to make, in an order that can be cut short at any point.
pub fn plan(root: &Root, distribution: Distribution, given: &Layer) -> Result<Vec<Change>, ConfigError> {
    // First as it is, so that an error names the line that the operator sees.
    if let Ok(bytes) = root.read(DEFAULT_PATH, change::LIMIT) {
        Settings::from_layer(&given.clone().over(settings_file::parse(DEFAULT_PATH, &bytes)?), &cloud::names())?;
    }
    Settings::from_layer(given, &cloud::names())?;
    let mut file = SettingsFile::read(root)?;
    file.forget_others(distribution);
    file.save(given)?;
    file.suggest(Setting::SyncNode, "true");
    distribution.target().inspect(|target| file.suggest(Setting::Target, target.name()));
    let settings = Settings::from_layer(&file.layer()?, &cloud::names())?;
    if distribution.target().is_some() && settings.target != distribution.target() {
        let name = distribution.name();
        return Err(ConfigError(format!("the target setting is not {name}; run setup with --target {name}")));
    }
    let (wanted, kubeconfig) = wiring(root, distribution, &settings)?;
    if kubeconfig.is_some() && given.values().all(|(setting, _)| setting != Setting::Kubeconfig) {
        file.forget(Setting::Kubeconfig, distribution.kubeconfig());
    }
    file.suggest(Setting::Kubeconfig, kubeconfig.as_deref().unwrap_or(distribution.kubeconfig()));

    let is_wanted = |path: &String| wanted.iter().any(|change| change.path == *path);
    let stale = own_paths(root).into_iter().filter(|path| !is_wanted(path)).map(|path| Change::new(path, Wanted::Gone));
    // A link may lead to one of these until it has been moved.
    let (linked, stale): (Vec<_>, Vec<_>) = stale.partition(|change| !change.path.starts_with("/etc/"));
    let all = stale.into_iter().chain([file.change()]).chain(wanted.iter().cloned()).chain(linked);
    Ok(all.filter(|change| !change.is_made(root)).collect())
}

/// The changes that remove all that setup made, and a warning if the settings file cannot be given back.
pub fn plan_undo(root: &Root) -> (Vec<Change>, Option<ConfigError>) {
    let removals = own_paths(root).into_iter().map(|path| Change::new(path, Wanted::Gone));
    let file = SettingsFile::read(root);
    let all = removals.chain(file.as_ref().ok().and_then(SettingsFile::undo));
    (all.filter(|change| !change.is_made(root)).collect(), file.err())
}

/// The distribution for which setup has been run, as far as its files show.
pub fn connected(root: &Root) -> Option<Distribution> {
    let has_files = |distribution: &Distribution| {
        let link = distribution.target().map(target::link);
        distribution.drop_ins().into_iter().chain(link).any(|path| change::exists(root, &path))
    };
    let enabled_for_the_only_one = || match Distribution::installed(root)[..] {
        [only] if change::exists(root, ENABLED) => Some(only),
        _ => None,
    };
    Distribution::ALL.into_iter().find(has_files).or_else(enabled_for_the_only_one)
}

/// Every file but the settings as it should be, and the kubelet's kubeconfig.
pub fn wiring(
    root: &Root,
    distribution: Distribution,
    settings: &Settings,
) -> Result<(Vec<Change>, Option<String>), ConfigError> {
    let output_dir = settings.output_dir.as_deref().map(|path| for_systemd("output-dir", path)).transpose()?;
    if output_dir.is_some_and(|folder| !folder.starts_with("/run/") || folder.contains("..")) {
        let why = "a folder that outlasts a boot would give a clone its template's identity";
        return Err(ConfigError(format!("output-dir: for setup, give a folder under /run; {why}")));
    }
    let state_dir = settings.state_dir.as_deref().map(|path| for_systemd("state-dir", path)).transpose()?;
    let AgentUnit { program, mut changes } = AgentUnit::plan(root)?;
    let connection = match (distribution, output_dir.unwrap_or(OUTPUT_DIR)) {
        (Distribution::Kubeadm, output_dir) => kubeadm::connect(root, output_dir)?,
        (Distribution::Rancher(target), output_dir) => rancher::connect(root, target, output_dir, &program)?,
    };

    // The unit's sandbox lets the agent write only the default folders.
    let folders: Vec<&str> = output_dir.into_iter().chain(state_dir).collect();
    if !folders.is_empty() {
        let text = format!("{MARK}[Service]\nReadWritePaths=-{}\n", folders.join(" -"));
        changes.push(Change::new(FOLDERS_DROP_IN, Wanted::Text(text)));
    }
    let at_boot: String = (folders.iter().map(|folder| format!("d {folder}\n")))
        .chain(connection.needed_at_boot.iter().map(|file| format!("f {file} 0644\n")))
        .collect();
    if !at_boot.is_empty() {
        changes.push(Change::new(TMPFILES, Wanted::Text(format!("{MARK}{at_boot}"))));
    }
    changes.extend(connection.changes);
    Ok((changes, connection.kubeconfig))
}

/// The lines of a unit or settings file that are neither empty nor comments.
pub fn in_force(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with(['#', ';']))
}

/// Tells a running systemd of the changes. That starts nothing, and never touches the kubelet.
pub fn tell_systemd(root: &Root, restart_agent: bool) -> Result<(), String> {
    if root.path() != Path::new("/") || !Path::new("/run/systemd/system").is_dir() {
        return Ok(());
    }
    let run = |words: &[&str]| match std::process::Command::new(words[0]).args(&words[1..]).status() {
        Ok(status) if status.success() => Ok(()),
        _ => Err(format!("the files are in place, but this failed and is still to do: {}", words.join(" "))),
    };
    run(&["systemctl", "daemon-reload"])?;
    if Path::new(TMPFILES).exists() {
        run(&["systemd-tmpfiles", "--create", TMPFILES])?;
    }
    // One that runs would give a kubelet that starts next the flags of its old settings.
    if restart_agent { run(&["systemctl", "try-restart", "nodemeta.service"]) } else { Ok(()) }
}

/// Every file that setup may have made, each before those that it needs.
fn own_paths(root: &Root) -> Vec<String> {
    let mut paths = Vec::new();
    for distribution in Distribution::ALL {
        if let Some(link) = distribution.target().map(target::link) {
            let file = std::fs::read_link(root.resolve_folder(&link)).ok().map(|file| file.display().to_string());
            let name = distribution.target().map(target::file_name).unwrap_or_default();
            paths.push(link);
            paths.extend(file.filter(|file| file.starts_with('/') && file.ends_with(&format!("/{name}"))));
        }
        paths.extend(distribution.drop_ins());
    }
    paths.extend([TMPFILES, FOLDERS_DROP_IN].map(str::to_owned));
    paths.extend(AgentUnit::paths(root));
    paths
}

/// A folder's path, if it means the same in a unit, in tmpfiles.d and to us.
fn for_systemd<'a>(setting: &str, path: &'a Path) -> Result<&'a str, ConfigError> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-".contains(c);
    let text = path.to_str().map(|text| text.trim_end_matches('/'));
    text.filter(|text| text.starts_with('/') && text.chars().all(is_plain))
        .ok_or_else(|| ConfigError(format!("{setting}: for setup, give a full path of letters, digits and / . _ -")))
}
