//! The command line. One file a command.

mod audit;
mod capture;
mod controller;
mod definition;
mod doctor;
mod get;
mod hook;
mod instance;
mod invocation;
mod labels;
mod log;
mod run;
mod setup;
mod show;
mod write;

use std::io::{BufWriter, ErrorKind, Write};
use std::process::ExitCode;

use clap::ArgMatches;
pub use definition::command;
pub use invocation::Invocation;
use tracing::level_filters::LevelFilter;

use crate::config::LogFormat;
use crate::config::catalog::Command;
use crate::error::Error;

pub fn main() -> ExitCode {
    crate::net::use_built_in_resolvers();
    let matches = definition::command().get_matches();
    log::start(LevelFilter::WARN, LogFormat::Auto);
    let outcome = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => {
            let outcome = runtime.block_on(dispatch(&matches));
            runtime.block_on(crate::net::logout::finish());
            // A name look-up that is still waiting must not delay the exit.
            runtime.shutdown_background();
            outcome
        }
        Err(error) => Err(Error::Failed(format!("cannot start: {error}"))),
    };
    outcome.map_or_else(
        |error| {
            log::failure(&error);
            ExitCode::from(error.exit_code())
        },
        |()| ExitCode::SUCCESS,
    )
}

async fn dispatch(matches: &ArgMatches) -> Result<(), Error> {
    let (name, arguments) = matches.subcommand().unwrap_or(("", matches));
    let flags = definition::flags(matches);
    let start_log = |invocation: &Invocation| invocation.start_log(LevelFilter::WARN);
    let load = || Invocation::load(&flags).inspect(start_log);
    match name.parse().map_err(|_| Error::Failed(format!("{name} is not a command")))? {
        Command::Show => show::run(load()?, arguments).await,
        Command::Labels => labels::run(load()?).await,
        Command::Get => get::run(load()?, arguments).await,
        Command::Write => write::run(load()?).await,
        Command::Run => run::run(&flags).await,
        Command::Instance => instance::run(load()?, arguments).await,
        Command::Audit => audit::run(Invocation::load_for_cluster(&flags).inspect(start_log)?, arguments).await,
        Command::Controller => controller::run(&flags).await,
        Command::Setup => setup::run(&flags, arguments),
        Command::Hook => hook::run(&flags, arguments),
        Command::Doctor => doctor::run(load()?).await,
        Command::Capture => capture::run(load()?, arguments).await,
    }
}

fn print(text: &str) -> Result<(), Error> {
    print_all([text])
}

/// Writes a result. A reader that closes the pipe early, such as `head`, is no failure.
fn print_all(pieces: impl IntoIterator<Item = impl AsRef<str>>) -> Result<(), Error> {
    let mut stdout = BufWriter::new(std::io::stdout().lock());
    let written = pieces.into_iter().try_for_each(|piece| stdout.write_all(piece.as_ref().as_bytes()));
    match written.and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::Failed(format!("cannot write to stdout: {error}")))
        }
        _ => Ok(()),
    }
}

fn argument<'a>(arguments: &'a ArgMatches, name: &str) -> &'a str {
    arguments.get_one::<String>(name).map_or("", String::as_str)
}
