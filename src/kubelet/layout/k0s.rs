//! k0s, which has all its options on the command line and builds the kubelet's flags from them.

use super::options::{Options, redacted};
use super::{Delivery, Kubelet, LayoutError, command_to_copy, kubelet_service};
use crate::host::Root;
use crate::kubelet::flags::VARIABLE_PREFIX;
use crate::kubelet::unit::{Environment, Unit};
use crate::kubelet::{Installer, KubeletFlags};

const EXTRA_ARGS: &str = "kubelet-extra-args";
const SHOWN: [&str; 7] = [EXTRA_ARGS, "labels", "taints", "data-dir", "token-file", "config", "enable-cloud-provider"];

/// Empty, the variable leaves the operator's command as it was.
pub fn add_variable(unit: &Unit) -> Result<Option<String>, LayoutError> {
    let command = command_to_copy(unit)?;
    // We repeat one of the options, so it must hold no escape or specifier that we would read otherwise than systemd.
    let rest = command.replace(r"\x20", " ").replace("%%", "");
    if rest.contains('\\') || rest.split('%').skip(1).any(|after| after.starts_with(char::is_alphabetic)) {
        return Err(LayoutError::UnknownSyntax { file: unit.exec_start()?.file.clone() });
    }
    Ok(Some(format!("{command} ${VARIABLE_PREFIX}K0S_ARGS")))
}

pub fn read(root: &Root, installer: &Installer, units: &[Unit]) -> Result<Kubelet, LayoutError> {
    let Some(unit) = units.first() else { return Ok(Kubelet::default()) };
    let command = Environment::read(root, unit)?.expand(&unit.command()?)?;
    let options = Options::from_words(&command);
    let extra_args = options.last(EXTRA_ARGS).unwrap_or_default();
    let extra = Options::from_words(&Vec::from_iter(extra_args.split_whitespace()));

    let mut kubelet = kubelet_service::from_flags(root, unit, &extra);
    let in_data_dir = options.last("data-dir").map(|folder| unit.absolute(&format!("{folder}/kubelet.conf")));
    kubelet.kubeconfig = kubelet.kubeconfig.or(in_data_dir).or_else(|| Some(installer.kubeconfig.to_owned()));
    kubelet.external |= options.is_on("enable-cloud-provider");
    kubelet.labels.extend(options.keys("labels"));
    // In a dual-stack cluster k0s finds both addresses, unless it is given one.
    kubelet.pod_families = Some(Vec::new());
    let has_worker =
        command.iter().any(|word| word == "worker") || options.is_on("enable-worker") || options.is_on("single");
    kubelet.delivery = match add_variable(unit) {
        Ok(_) if has_worker => Delivery::K0s { extra_args: extra_args.to_owned() },
        Ok(_) => Delivery::None(LayoutError::NoWorker),
        Err(why) => Delivery::None(why),
    };
    kubelet.command = redacted(&command, &SHOWN);
    Ok(kubelet)
}

/// k0s keeps one value for each of the kubelet's flags, and a `--node-labels` among the extras replaces `--labels`.
pub(super) fn arguments(flags: &KubeletFlags, extra_args: &str) -> Vec<String> {
    let theirs: Vec<String> = extra_args.split_whitespace().map(str::to_owned).collect();
    let (mut extra, mut arguments) = (theirs.clone(), Vec::new());
    if !flags.labels.is_empty() {
        let labels = KubeletFlags::label_list(&flags.labels);
        match extra.iter_mut().rfind(|flag| flag.starts_with("--node-labels=")) {
            Some(flag) => *flag = flag.replacen('=', &format!("={labels},"), 1).trim_end_matches(',').to_owned(),
            None => arguments.push(format!("--labels={labels}")),
        }
    }
    extra.extend(KubeletFlags { labels: Default::default(), ..flags.clone() }.arguments());
    if extra != theirs {
        arguments.push(format!("--{EXTRA_ARGS}={}", extra.join(" ")));
    }
    arguments
}
