//! A `kubelet.service` that starts the kubelet directly, through a shell, or in a container.
//!
//! Besides kubeadm: image-builder, Flatcar, CKS, KubeKey, Kubespray, kOps, Gardener and Magnum.

use super::Installer;
use crate::host::Root;
use crate::kubelet::flags::VARIABLE_PREFIX;
use crate::kubelet::kubelet_options;
use crate::kubelet::layout::{Delivery, Kubelet, LayoutError, command_to_copy, file_name};
use crate::kubelet::options::Options;
use crate::kubelet::unit::{Environment, Unit};

pub(super) const INSTALLER: Installer = Installer {
    name: "kubeadm",
    units: &["kubelet.service"],
    unit_prefix: None,
    kubeconfig: "/etc/kubernetes/kubelet.conf",
    target: None,
    read,
    hook: Some(add_variable),
};

/// With one of these, a shell's script holds more than one command.
const SHELL_OPERATORS: [char; 5] = [';', '&', '|', '`', '('];

fn add_variable(unit: &Unit) -> Result<Option<String>, LayoutError> {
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
        Some(at) if at == 0 || !command.contains(SHELL_OPERATORS) => {
            Ok(Some(format!("{}${VARIABLE_PREFIX}ARGS {}", words[..=at].concat(), words[at + 1..].concat())))
        }
        _ => Err(unknown_command(unit)),
    }
}

fn read(root: &Root, _: &Installer, units: &[Unit]) -> Result<Kubelet, LayoutError> {
    let Some(unit) = units.first() else { return Ok(Kubelet::default()) };
    let environment = Environment::read(root, unit)?;
    let mut command = environment.expand(&unit.command()?)?;
    let is_direct = position(&command) == Some(0);
    let program = Vec::from_iter(command.first().cloned());
    if let Some(script) = shell_script(&command) {
        let words = shlex::split(script).ok_or_else(|| LayoutError::OpenQuote { place: unit.path.clone() })?;
        command = environment.expand(&words)?;
    }
    let found = position(&command);
    let command = command.split_off(found.unwrap_or(0));
    let options = Options::from_words(&command);
    let mut kubelet = kubelet_options::read(root, unit, &options);
    if let Err(why) = add_variable(unit) {
        kubelet.delivery = Delivery::None(why);
    } else if !is_direct && kubelet.kubeconfig.is_none() && !has_our_variable(unit)? {
        // Nothing shows that these are a kubelet's arguments.
        kubelet.delivery = Delivery::None(unknown_command(unit));
    }
    // The arguments of an unknown program, or of a script's next command, may be secret.
    let own = command.into_iter().take_while(|word| is_direct || !word.contains(SHELL_OPERATORS));
    kubelet.command = if found.is_some() { own.collect() } else { program };
    Ok(kubelet)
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
