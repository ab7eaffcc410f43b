//! What systemd runs: the generator at each reload, and the hook before each start of a kubelet.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::flags::VARIABLE_PREFIX;
use super::installers::k0s;
use super::installers::k3s::config_link;
use super::layout::{DROP_IN, Delivery, Kubelet};
use super::selection::Selection;
use super::setup::Paths;
use super::unit::Unit;
use super::{FILE_LIMIT, INSTALLERS, Installer, KubeletFlags, target};
use crate::config::ConfigError;
use crate::context::Context;
use crate::error::Error;
use crate::host::{Root, read_given, replace_files};

const TEMPLATE: &str = include_str!("../../systemd/drop-in.conf");
/// Where systemd keeps what generators have written.
pub const GENERATED: &str = "/run/systemd/generator";
/// In `output-dir`: the unit that last started, and the values that it got.
pub(super) const START_FILE: &str = "start.env";

/// Each unit's drop-in, with its path below the generators' folder.
pub fn drop_ins(root: &Root, installer: &Installer, paths: &Paths) -> Vec<(String, String)> {
    let Some(add_variable) = installer.hook else { return Vec::new() };
    let drop_in = |name: String| {
        let mut text = paths.fill(TEMPLATE).replace("kubelet.service", &name);
        if installer.target.is_some() {
            text += &paths.fill(config_link::CREATE_FILE);
        }
        // A command that is not understood stays as it is. The hook then says why.
        if let Some(command) = Unit::read(root, &name).ok().and_then(|unit| add_variable(&unit).ok()?) {
            text += &format!("# The unit's own command, with our variable.\nExecStart=\nExecStart={command}\n");
        }
        (format!("{name}.d/{DROP_IN}"), text)
    };
    installer.unit_names(root).into_iter().map(drop_in).collect()
}

/// Each file appears whole: half of one could leave a unit without its command.
pub fn generate(root: &Root, paths: &Paths, folder: &Path) -> Result<(), Error> {
    let all = INSTALLERS.iter().flat_map(|installer| drop_ins(root, installer, paths));
    replace_files(&Vec::from_iter(all.map(|(path, text)| (folder.join(path), text))))?;
    Ok(())
}

/// Chooses, from `kubelet.env`, the values for this start of the unit. It asks no source.
pub fn before_start(context: &Context, unit: &str) -> Result<(), Error> {
    let (root, folder) = (&context.host.root, context.output_dir());
    let installer = Installer::of_unit(root, unit)
        .ok_or_else(|| ConfigError(format!("{unit} runs no kubelet; name a unit such as kubelet.service")))?;
    let flags = KubeletFlags::read(&folder).map_err(|failure| Error::Failed(failure.to_string()))?;
    let kubelet = (installer.kubelet(root, Some(unit)))
        .unwrap_or_else(|why| Kubelet { delivery: Delivery::None(why), ..Kubelet::default() });
    let selection = Selection::new(context, &kubelet, flags.clone());
    selection.left_out.iter().for_each(|(subject, why)| tracing::info!("{subject} is left out: {why}"));
    if let Delivery::None(why) = &kubelet.delivery {
        tracing::warn!("{unit} gets nothing from nodemeta: {why}");
    }

    let mut text = format!("{VARIABLE_PREFIX}UNIT={unit}\n{}", selection.given.env_file());
    if let Delivery::K0s { .. } = kubelet.delivery {
        text += &k0s::variable_line(&kubelet.arguments(&selection.given));
    }
    replace_files(&[(start_file(&folder), text)])?;
    let Some(target) = installer.target else { return Ok(()) };
    replace_files(&[target::file(&folder, context, target, flags)])?;
    if let Delivery::ConfigFile { link, .. } = &kubelet.delivery {
        // Their uninstall scripts delete the link, and an option may have moved its folder.
        config_link::make(root, link, &folder.join(target::file_name(target)))?;
    }
    Ok(())
}

fn start_file(output_dir: &Path) -> PathBuf {
    output_dir.join(START_FILE)
}

/// The unit for which the hook last ran.
pub fn last_unit(output_dir: &Path) -> Option<String> {
    let text = String::from_utf8(read_given(&start_file(output_dir), FILE_LIMIT).ok()?).ok()?;
    text.lines().next()?.strip_prefix(VARIABLE_PREFIX)?.strip_prefix("UNIT=").map(str::to_owned)
}

pub fn last_run(output_dir: &Path) -> Option<SystemTime> {
    start_file(output_dir).metadata().and_then(|file| file.modified()).ok()
}
