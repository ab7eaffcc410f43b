//! `nodemeta instance get` and `nodemeta instance list`

use clap::{Arg, ArgAction, ArgMatches, Command};

use super::show::{self, FORMATS, format_flag};
use super::{Invocation, argument, print, print_all};
use crate::error::Error;
use crate::inventory::Connection;
use crate::output::{self, progress::Counter, style::Style, table};

pub(super) fn command() -> Command {
    let get = Command::new("get")
        .about("Show one instance")
        .arg(Arg::new("instance").value_name("ID|PROVIDER-ID|NAME").required(true).help("The instance; a name must be exact and unique"))
        .arg(format_flag(&FORMATS))
        .after_help("Exits with 3 if the cloud has no such instance.\n\nExample:\n  nodemeta instance get worker-1 --cloud-config ./cloud.conf");
    let list = Command::new("list")
        .about("List the running instances")
        .arg(
            Arg::new("name")
                .long("name")
                .value_name("PATTERN")
                .help("Only whole names that match; * is any text and ? any character"),
        )
        .arg(Arg::new("all").long("all").action(ArgAction::SetTrue).help("Those that are not running too"))
        .arg(format_flag(&FORMATS[..3]))
        .after_help("Example:\n  nodemeta instance list --name 'worker-*' --all -o json");
    Command::new("instance")
        .about("Look up any instance through the cloud's API")
        .after_help("Examples:\n  nodemeta instance list\n  nodemeta instance get worker-1 -o json")
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommands([get, list])
}

pub(super) async fn run(invocation: Invocation, arguments: &ArgMatches) -> Result<(), Error> {
    match arguments.subcommand() {
        Some(("get", arguments)) => {
            let wanted = argument(arguments, "instance");
            let identity = Connection::connect(invocation.context, Some(wanted)).await?.get(wanted).await?;
            identity.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            print(&show::render(&identity, arguments))
        }
        Some((_, arguments)) => {
            let pattern = arguments.get_one::<String>("name").map(String::as_str);
            let connection = Connection::connect(invocation.context, None).await?;
            let counter = Counter::new("instances read");
            let identities = connection.list(pattern, arguments.get_flag("all"), move || counter.increment()).await?;
            match argument(arguments, "output") {
                "json" => print_all(output::json_list(identities)),
                "yaml" => print_all(output::yaml_list(identities)),
                _ => print_all(table::instances(identities).lines(Style::for_stream(&std::io::stdout()))),
            }
        }
        None => Ok(()),
    }
}
