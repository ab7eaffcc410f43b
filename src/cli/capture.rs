//! `nodemeta capture`

use std::path::Path;

use clap::{Arg, ArgMatches, Command};

use super::{Invocation, argument};
use crate::PROGRESS;
use crate::config::ConfigError;
use crate::context::Context;
use crate::error::Error;
use crate::host::{Capture, Host, Recorder, replace_files};
use crate::model::Scope;
use crate::output::json;

pub(super) fn command() -> Command {
    Command::new("capture")
        .about("Save what was read, without secrets, to replay on any machine")
        .arg(Arg::new("dir").value_name("DIR").required(true).help("A new or empty folder, or an earlier capture"))
        .after_help("A failed discovery is captured too.\n\nExample:\n  sudo nodemeta capture node-1 && nodemeta show --root node-1")
}

pub(super) async fn run(mut invocation: Invocation, arguments: &ArgMatches) -> Result<(), Error> {
    let folder = Path::new(argument(arguments, "dir"));
    let path = folder.join(Capture::FILE);
    if !path.exists() && folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(ConfigError(format!("{} is not empty; name a new folder", folder.display())).into());
    }
    if !invocation.context.host.recorder.is_replaying() {
        let host = Host::new(invocation.context.host.root.clone(), Recorder::recording());
        invocation.context = Context::new(host, invocation.context.settings);
    }
    if let Err(error) = invocation.identify(Scope::ALL).await {
        tracing::warn!("the capture holds a failed discovery: {}", error.on_one_line());
    }
    let captured = invocation.given.values().filter(|(setting, _)| setting.is_captured());
    let settings = captured
        .map(|(setting, values)| (setting.to_string(), values.into_iter().map(str::to_owned).collect()))
        .collect();
    replace_files(&[(path, json(&invocation.context.host.recorder.to_capture(settings)))])?;
    tracing::warn!(target: PROGRESS, "captured; replay it with: nodemeta show --root {}", folder.display());
    Ok(())
}
