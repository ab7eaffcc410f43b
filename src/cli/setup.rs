//! `nodemeta setup`

use clap::{Arg, ArgAction, ArgMatches, Command};

use super::invocation::{before_the_file, named_file};
use super::{argument, print};
use crate::config::{Layer, Setting};
use crate::error::Error;
use crate::host::Root;
use crate::kubelet::setup::{self, Change, Distribution, Wanted};
use crate::model::text::printable;

pub(super) fn command() -> Command {
    Command::new("setup")
        .about("Connect the agent to this node's kubelet")
        .arg(
            Arg::new("distribution")
                .value_name("DISTRIBUTION")
                .value_parser(Distribution::ALL.map(Distribution::name))
                .ignore_case(true)
                .help("What runs the kubelet [default: the one that is installed]"),
        )
        .arg(Arg::new("undo").long("undo").action(ArgAction::SetTrue).help("Remove all that setup made"))
        .after_help(
            "It enables the unit, saves the settings that it is given and turns on sync-node.\n\
             It discovers nothing and starts nothing, so it is safe while building an image.\n\n\
             Examples:\n  sudo nodemeta setup --region RegionOne\n  nodemeta setup k3s --dry-run\n  \
             sudo nodemeta setup --undo",
        )
}

pub(super) fn run(flags: &Layer, arguments: &ArgMatches) -> Result<(), Error> {
    let (given, root, warnings) = before_the_file(flags)?;
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    // In a file, dry-run is meant for the agent.
    let dry_run = given.switch(Setting::DryRun)?;
    if arguments.get_flag("undo") {
        let (changes, left) = setup::plan_undo(&root);
        left.inspect(|why| tracing::warn!("the settings file is left as it is: {why}"));
        let next = "A running agent is not stopped; for that: systemctl stop nodemeta";
        return carry_out(&root, &changes, dry_run, false, next);
    }

    let given = given.clone().over(named_file(&given)?.unwrap_or_default());
    let name = argument(arguments, "distribution");
    let named = Distribution::ALL.into_iter().find(|distribution| distribution.name().eq_ignore_ascii_case(name));
    let distribution = named.map_or_else(|| Distribution::detect(&root), Ok)?;
    let changes = setup::plan(&root, distribution, &given)?;
    if given.values().any(|(setting, _)| setting == Setting::InstanceId) {
        tracing::warn!("instance-id is saved, so do not make an image of this machine");
    }
    let next = format!(
        "It takes effect when {} next starts. If the node has already joined, first run: systemctl start nodemeta",
        distribution.target().map_or("the kubelet", |target| target.name())
    );
    carry_out(&root, &changes, dry_run, true, &next)
}

fn carry_out(root: &Root, changes: &[Change], dry_run: bool, restart_agent: bool, next: &str) -> Result<(), Error> {
    if changes.is_empty() {
        return print("Nothing to change.\n");
    }
    if dry_run {
        return changes.iter().try_for_each(|change| print(&describe(change, true)));
    }
    // All first, so that a reader who goes away cannot leave the work half done.
    let mut report = String::new();
    let made = changes.iter().try_for_each(|change| change.make(root).map(|()| report += &describe(change, false)));
    let told = made.is_ok().then(|| setup::tell_systemd(root, restart_agent));
    print(&report)?;
    made?;
    told.transpose().map_err(Error::Failed)?;
    print(&format!("{next}\n"))
}

fn describe(change: &Change, dry_run: bool) -> String {
    let verb = |future, past| if dry_run { future } else { past };
    let path = printable(&change.path);
    match &change.wanted {
        Wanted::Text(text) if dry_run => setup::in_force(text)
            .fold(format!("Would write {path}:\n"), |all, line| all + "    " + &printable(line) + "\n"),
        Wanted::Text(_) | Wanted::Present => format!("{} {path}\n", verb("Would write", "Wrote")),
        Wanted::Link(target) => format!("{} {path} to {target}\n", verb("Would link", "Linked")),
        Wanted::Gone => format!("{} {path}\n", verb("Would remove", "Removed")),
    }
}
