//! `nodemeta hook`

use std::path::{Path, PathBuf};

use clap::{Arg, ArgGroup, ArgMatches, Command};
use tracing::level_filters::LevelFilter;

use super::invocation::before_the_file;
use super::{Invocation, argument};
use crate::config::{Layer, Setting};
use crate::error::Error;
use crate::kubelet::{hook, setup};

pub(super) fn command() -> Command {
    Command::new("hook")
        .about("Choose the values for one start of the kubelet; systemd runs this after setup")
        .arg(Arg::new("unit").value_name("UNIT").help("The unit that is about to start"))
        .arg(Arg::new("generate").long("generate").value_name("DIR").help("Write the units' drop-ins into this folder"))
        .group(ArgGroup::new("job").args(["unit", "generate"]).required(true))
        .after_help("Examples:\n  sudo nodemeta hook kubelet.service --log info\n  nodemeta hook --generate ./drop-ins")
}

pub(super) fn run(flags: &Layer, arguments: &ArgMatches) -> Result<(), Error> {
    if let Some(folder) = arguments.get_one::<String>("generate") {
        // Without the settings file: a mistake in it may be fixed before the kubelet starts.
        let (given, root) = before_the_file(flags)?;
        let output_dir = given.one(Setting::OutputDir, |path| Ok(PathBuf::from(path)))?;
        return hook::generate(&root, &setup::generator_paths(&root, output_dir.as_deref())?, Path::new(folder));
    }
    let invocation = Invocation::load(flags).or_else(|why| {
        // A mistake in the file must not cost a kubelet that restarts its node IP.
        tracing::warn!("the settings file is ignored: {why}");
        let mut no_file = Layer::default();
        no_file.add(Setting::Config, "/dev/null", String::new());
        Invocation::load(&no_file.over(flags.clone()))
    })?;
    invocation.start_log(LevelFilter::WARN);
    if invocation.context.settings.dry_run {
        return Ok(());
    }
    hook::before_start(&invocation.context, argument(arguments, "unit"))
}
