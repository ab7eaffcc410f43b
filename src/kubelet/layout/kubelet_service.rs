//! A `kubelet.service` that starts the kubelet directly, through a shell, or in a container.

use serde::Deserialize;

use super::options::Options;
use super::{Delivery, Kubelet, LayoutError, command_to_copy, file_name};
use crate::config::{typed_text, yaml};
use crate::host::Root;
use crate::kubelet::flags::VARIABLE_PREFIX;
use crate::kubelet::selection::Reason;
use crate::kubelet::unit::{Environment, Unit};
use crate::kubelet::{FILE_LIMIT, Installer};
use crate::model::Failure;

pub fn add_variable(unit: &Unit) -> Result<Option<String>, LayoutError> {
    if has_our_variable(unit)? {
        return Ok(None);
    }
    let command = command_to_copy(unit)?;
    let words: Vec<&str> = command.split_inclusive(char::is_whitespace).collect();
    match position(&words) {
        // kubeadm's drop-in is still to come, and a copy of this command could hide it.
        Some(0) if words.len() == 1 => Ok(None),
        // The program's path has a blank.
        Some(0) if shlex::split(words[0]).is_none() => Err(unknown_command(unit)),
        // In a script of several commands, the word could be another command's argument.
        Some(at) if at == 0 || !command.contains([';', '&', '|', '`', '(']) => {
            Ok(Some(format!("{}${VARIABLE_PREFIX}ARGS {}", words[..=at].concat(), words[at + 1..].concat())))
        }
        _ => Err(unknown_command(unit)),
    }
}

pub fn read(root: &Root, _: &Installer, units: &[Unit]) -> Result<Kubelet, LayoutError> {
    let Some(unit) = units.first() else { return Ok(Kubelet::default()) };
    let environment = Environment::read(root, unit)?;
    let mut command = environment.expand(&unit.command()?)?;
    let is_direct = position(&command) == Some(0);
    if let Some(script) = shell_script(&command) {
        let words = shlex::split(script).ok_or_else(|| LayoutError::OpenQuote { place: unit.path.clone() })?;
        command = environment.expand(&words)?;
    }
    let found = position(&command);
    let command = command.split_off(found.unwrap_or(0));
    let options = Options::from_words(&command);
    let mut kubelet = from_flags(root, unit, &options);
    if let Err(why) = add_variable(unit) {
        kubelet.delivery = Delivery::None(why);
    } else if !is_direct && kubelet.kubeconfig.is_none() && !has_our_variable(unit)? {
        // Nothing shows that these are a kubelet's arguments.
        kubelet.delivery = Delivery::None(unknown_command(unit));
    }
    // No flag of the kubelet holds a secret, but an unknown program's might.
    kubelet.command = if found.is_some() { command } else { command.into_iter().take(1).collect() };
    Ok(kubelet)
}

/// What the kubelet's own flags, and the config files that they name, decide.
pub(super) fn from_flags(root: &Root, unit: &Unit, flags: &Options) -> Kubelet {
    let in_config = || config_files(root, unit, flags).into_iter().find_map(|path| provider_id_in(root, path));
    Kubelet {
        kubeconfig: flags.last("kubeconfig").map(|path| unit.absolute(path)),
        node_name: flags.last("hostname-override").filter(|name| !name.contains(['$', '%'])).map(str::to_owned),
        external: flags.last("cloud-provider").is_some(),
        labels: flags.keys("node-labels"),
        node_ip: flags.decided_by(&["node-ip"]),
        provider_id: flags.decided_by(&["provider-id"]).or_else(in_config),
        ..Kubelet::default()
    }
}

/// Whether the operator has put it in.
fn has_our_variable(unit: &Unit) -> Result<bool, LayoutError> {
    Ok(unit.exec_start()?.value.contains(VARIABLE_PREFIX))
}

fn unknown_command(unit: &Unit) -> LayoutError {
    let file = unit.exec_start().map_or(&unit.path, |line| &line.file).clone();
    LayoutError::UnknownCommand {
        file,
        program: unit.command().unwrap_or_default().into_iter().next().unwrap_or_default(),
    }
}

/// The word that names the kubelet: the first, else the only one that flags follow and that is no option's value.
fn position(words: &[impl AsRef<str>]) -> Option<usize> {
    let words = words.iter().map(|word| word.as_ref().trim().trim_matches(['"', '\'']));
    let words: Vec<(usize, &str)> = words.enumerate().filter(|(_, word)| !word.is_empty()).collect();
    if file_name(words.first()?.1) == "kubelet" {
        return Some(0);
    }
    let takes_a_value = |word: &str| word.starts_with('-') && !word.contains('=') && !matches!(word, "-c" | "--");
    let mut found = words.windows(3).filter(|three| {
        file_name(three[1].1) == "kubelet" && !takes_a_value(three[0].1) && three[2].1.starts_with(['-', '$'])
    });
    found.next().filter(|_| found.next().is_none()).map(|three| three[1].0)
}

fn shell_script(command: &[String]) -> Option<&str> {
    match command {
        [shell, flag, script, ..] if matches!(file_name(shell), "sh" | "bash") && flag == "-c" => Some(script),
        _ => None,
    }
}

fn config_files(root: &Root, unit: &Unit, flags: &Options) -> Vec<String> {
    let mut files = Vec::from_iter(flags.last("config").map(|path| unit.absolute(path)));
    let mut folders = Vec::from_iter(flags.last("config-dir").map(|path| unit.absolute(path)));
    while let Some(folder) = folders.pop() {
        for path in root.list(&folder).iter().map(|name| format!("{folder}/{name}")) {
            if root.resolve_folder(&path).symlink_metadata().is_ok_and(|entry| entry.is_dir()) {
                folders.push(path);
            } else if path.ends_with(".conf") {
                files.push(path);
            }
        }
    }
    files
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
