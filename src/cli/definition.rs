//! The commands and flags, for parsing, help, man pages and completions.

use clap::{Arg, ArgAction, ArgMatches, Command};
use strum::VariantArray;

use super::{audit, capture, controller, doctor, get, hook, instance, labels, run, setup, show, write};
use crate::config::Layer;
use crate::config::catalog::{self, Group, Kind, Setting};

const AFTER_HELP: &str = "\
Examples:
  nodemeta show                      What this VM is, and how each value is known
  nodemeta get provider-id           One value, for a script
  sudo nodemeta setup                Give the kubelet its labels, node IP and provider ID at every boot
  sudo nodemeta doctor               Find out why a value is missing or wrong
  nodemeta audit                     Which Nodes of a cluster differ from the cloud
  kubelet --node-labels=\"$(nodemeta labels)\"

Each setting is also a NODEMETA_* variable and a key in /etc/nodemeta/nodemeta.conf.
Exit codes: 0 done, 1 failed, 2 bad usage or configuration, 3 not found, 4 not on a supported cloud,
5 audit has findings.";

pub fn command() -> Command {
    Command::new("nodemeta")
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .after_help(AFTER_HELP)
        .max_term_width(110)
        .subcommand_required(true)
        .arg_required_else_help(true)
        .args(Setting::ALL.iter().copied().map(flag))
        .subcommands(catalog::Command::VARIANTS.iter().map(|command| define(*command).defer(with_settings)))
}

fn define(command: catalog::Command) -> Command {
    match command {
        catalog::Command::Show => show::command(),
        catalog::Command::Labels => labels::command(),
        catalog::Command::Get => get::command(),
        catalog::Command::Write => write::command(),
        catalog::Command::Run => run::command(),
        catalog::Command::Instance => instance::command(),
        catalog::Command::Audit => audit::command(),
        catalog::Command::Controller => controller::command(),
        catalog::Command::Setup => setup::command(),
        catalog::Command::Hook => hook::command(),
        catalog::Command::Doctor => doctor::command(),
        catalog::Command::Capture => capture::command(),
    }
}

/// Each level has its own copy, because clap's global flags would drop a list's values from before the command.
fn with_settings(command: Command) -> Command {
    let Ok(name) = command.get_name().parse() else { return command };
    let flags = || Setting::ALL.iter().map(|setting| flag(*setting).hide_short_help(true).hide(!setting.serves(name)));
    command.args(flags()).mut_subcommands(|inner| inner.args(flags()))
}

fn flag(setting: Setting) -> Arg {
    let heading = match setting.group() {
        Group::Discovery => "Discovery settings",
        Group::Result => "Result settings",
        Group::Agent => "Agent settings",
        Group::Cluster => "Cluster settings",
        Group::Logging => "Log settings",
    };
    let flag = Arg::new(setting.name()).long(setting.name()).action(ArgAction::Append).help_heading(heading);
    let flag = match setting.default() {
        _ if setting == Setting::Provider => {
            flag.help(format!("{}: {}", setting.help(), crate::cloud::names().join(", ")))
        }
        "" => flag.help(setting.help()),
        default => flag.help(format!("{} [default: {default}]", setting.help())),
    };
    match setting.kind() {
        Kind::Switch => flag.value_name("BOOL").num_args(0..=1).require_equals(true).default_missing_value("true"),
        Kind::One(value_name) | Kind::List(value_name) => flag.value_name(value_name),
    }
}

/// The settings on the command line, wherever they stand.
pub(super) fn flags(matches: &ArgMatches) -> Layer {
    let mut layer = Layer::default();
    for level in std::iter::successors(Some(matches), |level| level.subcommand().map(|(_, inner)| inner)) {
        for &setting in Setting::ALL {
            for value in level.get_many::<String>(setting.name()).into_iter().flatten() {
                layer.add(setting, value, format!("--{setting}"));
            }
        }
    }
    layer
}
