//! `nodemeta show`

use clap::{Arg, ArgMatches, Command};

use super::{Invocation, argument, print};
use crate::error::Error;
use crate::model::{Identity, Scope};
use crate::output::{self, style::Style, table};

pub(super) const FORMATS: [&str; 4] = ["table", "json", "yaml", "env"];

pub(super) fn command() -> Command {
    Command::new("show")
        .about("Show this machine's identity, each value with its source")
        .arg(format_flag(&FORMATS))
        .after_help("Examples:\n  nodemeta show\n  nodemeta show -o json | jq -r .zone")
}

pub(super) fn format_flag(formats: &[&'static str]) -> Arg {
    Arg::new("output")
        .short('o')
        .long("output")
        .value_name("FORMAT")
        .value_parser(formats.to_vec())
        .default_value("table")
        .help("How to print it")
}

pub(super) async fn run(invocation: Invocation, arguments: &ArgMatches) -> Result<(), Error> {
    let identity = invocation.identify(Scope::ALL).await?;
    print(&render(&identity, arguments))
}

pub(super) fn render(identity: &Identity, arguments: &ArgMatches) -> String {
    match argument(arguments, "output") {
        "json" => output::json(identity),
        "yaml" => output::yaml(identity),
        "env" => output::env(identity),
        _ => table::identity(identity, Style::for_stream(&std::io::stdout())),
    }
}
