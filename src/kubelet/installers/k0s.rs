//! k0s, which has all its options on the command line and builds the kubelet's flags from them.

use super::Installer;
use crate::host::Root;
use crate::kubelet::flags::VARIABLE_PREFIX;
use crate::kubelet::layout::{Delivery, Kubelet, LayoutError, command_to_copy};
use crate::kubelet::options::Options;
use crate::kubelet::selection::Reason;
use crate::kubelet::unit::{Environment, Unit};
use crate::kubelet::{KubeletFlags, kubelet_options, redact};

pub(super) const INSTALLER: Installer = Installer {
    name: "k0s",
    units: &["k0sworker.service", "k0scontroller.service"],
    unit_prefix: None,
    kubeconfig: "/var/lib/k0s/kubelet.conf",
    target: None,
    read,
    hook: Some(add_variable),
};

const EXTRA_ARGS: &str = "kubelet-extra-args";
const SHOWN: [&str; 6] = [EXTRA_ARGS, "labels", "taints", "data-dir", "token-file", "config"];
const NO_WORKER: &str = "this k0s controller runs no kubelet, since it has neither --enable-worker nor --single";
const JOINED: Reason = Reason::Installer(
    "the node has joined, so sync-node brings it, and k0sctl restarts a k0s whose arguments are not its own",
);
const K0SCTL: Reason =
    Reason::Installer("k0sctl restarts a k0s whose arguments are not its own; ip-family asks for it");

/// Empty, the variable leaves the operator's command as it was.
fn add_variable(unit: &Unit) -> Result<Option<String>, LayoutError> {
    let command = command_to_copy(unit)?;
    // We repeat one of the options, so it must hold no escape or specifier that we would read otherwise than systemd.
    let rest = command.replace(r"\x20", " ").replace("%%", "");
    if rest.contains('\\') || rest.split('%').skip(1).any(|after| after.starts_with(char::is_alphabetic)) {
        return Err(LayoutError::UnknownSyntax { file: unit.exec_start()?.file.clone() });
    }
    Ok(Some(format!("{command} ${VARIABLE_PREFIX}K0S_ARGS")))
}

fn read(root: &Root, installer: &Installer, units: &[Unit]) -> Result<Kubelet, LayoutError> {
    let Some(unit) = units.first() else { return Ok(Kubelet::default()) };
    let command = Environment::read(root, unit)?.expand(&unit.command()?)?;
    let options = Options::from_words(&command);
    let extra_args = options.last(EXTRA_ARGS).unwrap_or_default();
    let extra = Options::from_words(&Vec::from_iter(extra_args.split_whitespace()));

    let mut kubelet = kubelet_options::read(root, unit, &extra);
    let in_data_dir = options.last("data-dir").map(|folder| unit.absolute(&format!("{folder}/kubelet.conf")));
    let kubeconfig = kubelet.kubeconfig.get_or_insert(in_data_dir.unwrap_or_else(|| installer.kubeconfig.to_owned()));
    if root.resolve(kubeconfig).exists() {
        kubelet.all_labels = Some(JOINED);
        kubelet.provider_id.get_or_insert(JOINED);
    }
    // A node IP cannot be given to the first start alone: without it, the next would choose another.
    kubelet.default_node_ip = is_from_k0sctl(&options).then_some(K0SCTL);
    kubelet.external |= options.is_on("enable-cloud-provider");
    kubelet.labels.extend(options.keys("labels"));
    // In a dual-stack cluster k0s finds both addresses, unless it is given one.
    kubelet.pod_families = Some(Vec::new());
    let has_worker =
        command.iter().any(|word| word == "worker") || options.is_on("enable-worker") || options.is_on("single");
    kubelet.delivery = match add_variable(unit) {
        Ok(_) if has_worker => Delivery::K0s { extra_args: extra_args.to_owned() },
        Ok(_) => Delivery::None(LayoutError::Installer(NO_WORKER)),
        Err(why) => Delivery::None(why),
    };
    kubelet.command = redact::all_values_but(&SHOWN, &command);
    Ok(kubelet)
}

/// k0sctl always spells out the data folder, with its own path for the token or the config.
fn is_from_k0sctl(options: &Options) -> bool {
    options.last("data-dir").is_some()
        && (options.last("token-file") == Some("/etc/k0s/k0stoken")
            || options.last("config") == Some("/etc/k0s/k0s.yaml"))
}

/// The line of an `EnvironmentFile` whose variable systemd splits into these words.
pub fn variable_line(words: &[String]) -> String {
    let quote = |text: &str| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""));
    format!("{VARIABLE_PREFIX}K0S_ARGS={}\n", quote(&Vec::from_iter(words.iter().map(|word| quote(word))).join(" ")))
}

/// k0s keeps one value for each of the kubelet's flags, and a `--node-labels` among the extras replaces `--labels`.
pub fn arguments(flags: &KubeletFlags, extra_args: &str) -> Vec<String> {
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
