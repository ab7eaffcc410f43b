//! `nodemeta audit`

use clap::{ArgMatches, Command};

use super::show::format_flag;
use super::{Invocation, argument, print};
use crate::audit;
use crate::error::Error;
use crate::output::{self, style::Style};

pub(super) fn command() -> Command {
    Command::new("audit")
        .about("Compare every Node of a cluster with the cloud, and write nothing")
        .arg(format_flag(&["table", "wide", "json", "yaml"]))
        .after_help(
            "Needs the cloud's credentials, and uses kubectl's kubeconfig. Exits with 5 if there are findings.\n\n\
             Examples:\n  nodemeta audit --cloud-config ./cloud.conf\n  \
             nodemeta audit --node-selector example.org/pool=blue -o json",
        )
}

pub(super) async fn run(invocation: Invocation, arguments: &ArgMatches) -> Result<(), Error> {
    let report = Box::pin(audit::run(invocation.context)).await?;
    print(&match argument(arguments, "output") {
        "json" => output::json(&report),
        "yaml" => output::yaml(&report),
        format => report.table(Style::for_stream(&std::io::stdout()), format == "wide"),
    })?;
    report.outcome()
}
