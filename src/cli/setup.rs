//! `nodemeta setup`

use clap::{Arg, ArgAction, ArgMatches, Command};

use super::invocation::{before_the_file, named_file};
use super::{argument, print};
use crate::config::{Layer, STATE_DIR, Setting, settings_file};
use crate::error::Error;
use crate::host::Root;
use crate::kubelet::setup::{self, Change, Plan, Wanted};
use crate::kubelet::{INSTALLERS, Installer};
use crate::model::text::printable;
use crate::output::NodeIps;

pub(super) fn command() -> Command {
    Command::new("setup")
        .about("Connect the agent to this node's kubelet")
        .arg(
            Arg::new("distribution")
                .value_name("DISTRIBUTION")
                .value_parser(INSTALLERS.each_ref().map(|installer| installer.name))
                .ignore_case(true)
                .help("What runs the kubelet; kubeadm stands for any kubelet.service [default: whichever starts]"),
        )
        .arg(Arg::new("undo").long("undo").action(ArgAction::SetTrue).help("Remove all that setup made"))
        .arg(
            Arg::new("upgrade")
                .long("upgrade")
                .action(ArgAction::SetTrue)
                .conflicts_with_all(["undo", "distribution"])
                .help(
                    "Redo an earlier release's setup with the saved settings, if there is one; the packages run this",
                ),
        )
        .after_help(
            "It enables the unit, saves the settings that it is given and turns on sync-node.\n\
             It discovers nothing and starts nothing, so it is safe while building an image,\n\
             and may run before Kubernetes is installed.\n\n\
             Examples:\n  sudo nodemeta setup --region RegionOne\n  nodemeta setup k3s --dry-run\n  \
             sudo nodemeta setup --undo",
        )
}

pub(super) fn run(flags: &Layer, arguments: &ArgMatches) -> Result<(), Error> {
    let (given, root) = before_the_file(flags)?;
    // In a file, dry-run is meant for the agent.
    let dry_run = given.switch(Setting::DryRun)?;
    if arguments.get_flag("undo") {
        let (changes, left) = setup::plan_undo(&root);
        left.inspect(|why| tracing::warn!("the settings file is left as it is: {why}"));
        let next = |_| "A running agent is not stopped; for that: systemctl stop nodemeta".to_owned();
        return carry_out(&root, &changes, dry_run, false, next);
    }
    if arguments.get_flag("upgrade") {
        let changes = setup::plan_upgrade(&root)?;
        if !dry_run && (!changes.is_empty() || setup::is_done(&root)) {
            NodeIps::carry_over(&root.resolve(STATE_DIR)).unwrap_or_else(|error| tracing::warn!("{error}"));
        }
        let next = |_| "The setup is up to date. It takes effect when the kubelet next starts.".to_owned();
        // A package's first install is to print nothing.
        return if changes.is_empty() { Ok(()) } else { carry_out(&root, &changes, dry_run, false, next) };
    }

    let given = given.clone().over(named_file(&given, settings_file::parse)?.unwrap_or_default());
    given.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let plan = setup::plan(&root, Installer::named(argument(arguments, "distribution")), &given)?;
    if given.values().any(|(setting, _)| setting == Setting::InstanceId) {
        tracing::warn!("instance-id is saved, so do not make an image of this machine");
    }
    if plan.cannot_initialize {
        tracing::warn!(
            "initialize-node cannot remove the uninitialized taint with the kubelet's credential; \
             leave that to the DaemonSet or to nodemeta controller"
        );
    }
    carry_out(&root, &plan.changes, dry_run, true, |restarted| what_follows(&plan, restarted))?;
    let Some(why) = &plan.obstacle else { return Ok(()) };
    print(&format!(
        "No flag can reach this kubelet: {}.\nWith sync-node alone, the Node gets its labels and provider ID after it \
         has registered.\n",
        printable(&why.to_string())
    ))
}

fn what_follows(plan: &Plan, restarted: bool) -> String {
    let agent = if restarted {
        "The agent was restarted.".to_owned()
    } else {
        "The agent starts at the next boot, or now with: systemctl start nodemeta".to_owned()
    };
    match plan.installer {
        _ if plan.obstacle.is_some() => agent,
        Some(_) => format!("It takes effect when the kubelet next starts. {agent}"),
        None => "No kubelet is installed yet. It takes effect when one starts; nodemeta doctor then shows how.".into(),
    }
}

/// `next` is told whether the agent was restarted.
fn carry_out(
    root: &Root,
    changes: &[Change],
    dry_run: bool,
    restart_agent: bool,
    next: impl FnOnce(bool) -> String,
) -> Result<(), Error> {
    if changes.is_empty() {
        return print("Nothing to change.\n");
    }
    if dry_run {
        return changes.iter().try_for_each(|change| print(&describe(change, true)));
    }
    // All first, so that a reader who goes away cannot leave the work half done.
    let mut report = String::new();
    let made = changes.iter().try_for_each(|change| change.make(root).map(|()| report += &describe(change, false)));
    let restarted = made.and_then(|()| setup::systemd::reload(root, restart_agent));
    print(&report)?;
    print(&format!("{}\n", next(restarted?)))
}

fn describe(change: &Change, dry_run: bool) -> String {
    let verb = |future, past| if dry_run { future } else { past };
    let path = printable(&change.path);
    match &change.wanted {
        Wanted::Text(text) | Wanted::Script(text) if dry_run => setup::in_force(text)
            .fold(format!("Would write {path}:\n"), |all, line| all + "    " + &printable(line) + "\n"),
        Wanted::Text(_) | Wanted::Script(_) | Wanted::Present => format!("{} {path}\n", verb("Would write", "Wrote")),
        Wanted::Link(target) => format!("{} {path} to {target}\n", verb("Would link", "Linked")),
        Wanted::Gone => format!("{} {path}\n", verb("Would remove", "Removed")),
    }
}
