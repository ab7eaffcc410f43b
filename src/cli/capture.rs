//! `nodemeta capture`

use std::path::Path;
use std::sync::Arc;

use clap::{Arg, ArgMatches, Command};

use super::{Context, argument};
use crate::config::ConfigError;
use crate::discover::PROGRESS;
use crate::error::Error;
use crate::output::json;
use crate::world::{Capture, Tape, World, replace_files};

pub(super) fn command() -> Command {
    Command::new("capture")
        .about("Save what was read, without secrets, to replay on any machine")
        .arg(Arg::new("dir").value_name("DIR").required(true).help("A new or empty folder, or an earlier capture"))
        .after_help("A failed discovery is captured too.\n\nExample:\n  sudo nodemeta capture node-1 && nodemeta show --root node-1")
}

pub(super) async fn run(mut context: Context, arguments: &ArgMatches) -> Result<(), Error> {
    let folder = Path::new(argument(arguments, "dir"));
    let path = folder.join(Capture::FILE);
    if !path.exists() && folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(ConfigError(format!("{} is not empty; name a new folder", folder.display())).into());
    }
    if !context.world.tape.is_replaying() {
        context.world = Arc::new(World::new(context.world.root.clone(), Tape::recording(), context.settings.offline));
    }
    if let Err(error) = context.identify().await {
        tracing::warn!("the capture holds a failed discovery: {}", error.on_one_line());
    }
    let shaping = context.given.values().filter(|(setting, _)| setting.shapes_answer());
    let settings = shaping
        .map(|(setting, values)| (setting.name.to_owned(), values.into_iter().map(str::to_owned).collect()))
        .collect();
    replace_files(&[(path, json(&context.world.tape.to_capture(settings)))])?;
    tracing::warn!(target: PROGRESS, "captured; replay it with: nodemeta show --root {}", folder.display());
    Ok(())
}
