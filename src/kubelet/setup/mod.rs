//! Connects the agent to this node's kubelet, with files alone: it discovers nothing and starts nothing.

mod agent_unit;
mod change;
pub(super) mod own_files;
mod paths;
mod saved_settings;
pub mod systemd;
mod upgrade;

use std::path::Path;

use super::installers::k3s::config_link;
use super::layout::{Delivery, Kubelet, LayoutError};
use super::ownership::Claim;
use super::{FILE_LIMIT, INSTALLERS, Installer, hook, target};
use crate::cloud;
use crate::config::settings_file::{self, DEFAULT_PATH};
use crate::config::{ConfigError, Layer, OUTPUT_DIR, Setting, Settings};
use crate::host::Root;
use crate::model::text::join;
use agent_unit::AgentUnit;
pub use agent_unit::ENABLED;
pub use change::{Change, Wanted};
use own_files::{FOLDERS_DROP_IN, GENERATOR, MARK};
pub use paths::Paths;
pub(super) use paths::for_systemd;
use saved_settings::SettingsFile;
pub use saved_settings::without_block;
pub use upgrade::plan_upgrade;

const GENERATOR_TEMPLATE: &str = include_str!("../../../systemd/generator");

pub struct Plan {
    /// Those that are still to make, in an order that can be cut short at any point.
    pub changes: Vec<Change>,
    /// `None` if none is installed or named.
    pub installer: Option<&'static Installer>,
    /// Why no flag can reach the kubelet, so that only `sync-node` is of use.
    pub obstacle: Option<LayoutError>,
    /// `initialize-node` is on, and the agent will have only the kubelet's credential.
    pub cannot_initialize: bool,
}

pub fn plan(root: &Root, named: Option<&'static Installer>, given: &Layer) -> Result<Plan, ConfigError> {
    // First as it is, so that an error names the line that the operator sees.
    if let Ok(bytes) = root.read(DEFAULT_PATH, FILE_LIMIT) {
        Settings::from_layer(&given.clone().over(settings_file::parse(DEFAULT_PATH, &bytes)?), &cloud::names())?;
    }
    Settings::from_layer(given, &cloud::names())?;
    let mut file = SettingsFile::read(root)?;
    let installer = match named {
        None => detect(root)?.or(file.settings().ok().and_then(|settings| Installer::of_target(settings.target?))),
        named => named,
    };
    let kubelet = installer.map(|installer| installer.kubelet(root, None)).transpose();
    let kubelet = kubelet.map_err(not_understood)?.unwrap_or_default();

    for other in INSTALLERS.iter().filter(|other| installer != Some(other)) {
        file.forget(Setting::Target, other.name);
    }
    upgrade::carry_over(root, &kubelet, &mut file);
    file.save(given)?;
    file.suggest(Setting::SyncNode, "true");
    let target = installer.and_then(|installer| installer.target);
    target.inspect(|target| file.suggest(Setting::Target, target.name()));
    let settings = file.settings()?;
    if let Some(name) = target.filter(|_| settings.target != target).map(|target| target.name()) {
        return Err(ConfigError(format!("the target setting is not {name}; run setup with --target {name}")));
    }
    let obstacle = match &kubelet.delivery {
        Delivery::None(why) if kubelet.kubeconfig.is_none() && settings.sync.kubeconfig.is_none() => {
            return Err(not_understood(why.clone()));
        }
        Delivery::None(why) => Some(why.clone()),
        _ => None,
    };

    let is_the_kubelets = |path: &Path| {
        let usual = INSTALLERS.iter().map(|installer| installer.kubeconfig);
        usual.chain(kubelet.kubeconfig.as_deref()).any(|kubeconfig| path == kubeconfig)
    };
    Ok(Plan {
        changes: pending_changes(root, Some(file.change()), &kubelet, &settings)?,
        installer,
        obstacle,
        cannot_initialize: settings.sync.initialize && settings.sync.kubeconfig.as_deref().is_none_or(is_the_kubelets),
    })
}

fn pending_changes(
    root: &Root,
    settings_file: Option<Change>,
    kubelet: &Kubelet,
    settings: &Settings,
) -> Result<Vec<Change>, ConfigError> {
    let (wanted, _) = wiring(root, kubelet, settings)?;
    let is_wanted = |path: &String| wanted.iter().any(|change| change.path == *path);
    // Last, since a link may lead to one of these until it has been moved.
    let stale = own_files::all(root).into_iter().filter(|path| !is_wanted(path));
    let removals = stale.map(|path| Change::new(path, Wanted::Gone));
    let all = settings_file.into_iter().chain(wanted.iter().cloned()).chain(removals);
    Ok(all.filter(|change| !change.is_made(root)).collect())
}

/// The changes that remove all that setup made, and a warning if the settings file cannot be given back.
pub fn plan_undo(root: &Root) -> (Vec<Change>, Option<ConfigError>) {
    let file = SettingsFile::read(root);
    let output_dir = file.as_ref().ok().and_then(|file| file.settings().ok()?.output_dir).unwrap_or(OUTPUT_DIR.into());
    let at_run_time =
        Claim::ALL.map(|claim| claim.path(&output_dir)).into_iter().chain([output_dir.join(hook::START_FILE)]);
    let paths = own_files::all(root).into_iter().chain(at_run_time.map(|path| path.display().to_string()));
    let all =
        paths.map(|path| Change::new(path, Wanted::Gone)).chain(file.as_ref().ok().and_then(|file| file.undo(root)));
    (all.filter(|change| !change.is_made(root)).collect(), file.err())
}

/// Whether setup has been run.
pub fn is_done(root: &Root) -> bool {
    change::exists(root, GENERATOR) || change::exists(root, ENABLED)
}

/// When `setup` connected the agent to the kubelet.
pub fn time(root: &Root) -> Option<std::time::SystemTime> {
    root.resolve(GENERATOR).metadata().and_then(|file| file.modified()).ok()
}

/// Every file but the settings, as it should be.
pub fn wiring(root: &Root, kubelet: &Kubelet, settings: &Settings) -> Result<(Vec<Change>, Paths), ConfigError> {
    let AgentUnit { program, mut changes } = AgentUnit::plan(root)?;
    let paths = Paths::new(program.as_ref(), settings.output_dir.as_deref())?;
    let state_dir = settings.state_dir.as_deref().map(|path| for_systemd("state-dir", path)).transpose()?;

    // The unit's sandbox lets the agent write only the default folders.
    let output_dir = settings.output_dir.as_ref().map(|_| paths.output_dir.as_str());
    let folders: Vec<&str> = output_dir.into_iter().chain(state_dir).collect();
    if !folders.is_empty() {
        let text = format!("{MARK}[Service]\nReadWritePaths=-{}\n", folders.join(" -"));
        changes.push(Change::new(FOLDERS_DROP_IN, Wanted::Text(text)));
    }
    let mut at_boot: String = folders.iter().map(|folder| format!("d {folder}\n")).collect();
    let mut linking = Vec::new();
    if let Delivery::ConfigFile { link, target } = &kubelet.delivery {
        let file = format!("{}/{}", paths.output_dir, target::file_name(*target));
        at_boot.extend(config_link::tmpfiles_lines(link, &file));
        linking.extend(config_link::changes(link, &file));
    }
    if !at_boot.is_empty() {
        changes.push(Change::new(own_files::tmpfiles(root), Wanted::Text(format!("{MARK}{at_boot}"))));
    }
    changes.extend(linking);
    changes.push(Change::new(GENERATOR, Wanted::Script(paths.fill(GENERATOR_TEMPLATE))));
    own_files::check(root, &changes)?;
    Ok((changes, paths))
}

/// The paths that the generator's drop-ins are to name.
pub fn generator_paths(root: &Root, output_dir: Option<&Path>) -> Result<Paths, ConfigError> {
    Paths::new(AgentUnit::plan(root)?.program.as_ref(), output_dir)
}

/// The lines of a unit or settings file that are neither empty nor comments.
pub fn in_force(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with(['#', ';']))
}

fn detect(root: &Root) -> Result<Option<&'static Installer>, ConfigError> {
    match Installer::installed(root)[..] {
        [] => Ok(None),
        [only] => Ok(Some(only)),
        ref several => Err(ConfigError(format!(
            "found the units of {}; name the one that runs, as in: nodemeta setup {}",
            join(several.iter().map(|found| found.name), " and "),
            several[0].name
        ))),
    }
}

fn not_understood(why: LayoutError) -> ConfigError {
    ConfigError(format!("nothing was changed, because setup does not understand how the kubelet is started: {why}"))
}
