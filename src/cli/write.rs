//! `nodemeta write`

use clap::{Arg, ArgAction, ArgMatches, Command};

use super::Invocation;
use crate::PROGRESS;
use crate::config::ConfigError;
use crate::error::Error;
use crate::output::{ForeignLabels, rewrite_target, write_files};

pub(super) fn command() -> Command {
    Command::new("write")
        .about("Write identity.json and kubelet.env, once")
        .arg(
            Arg::new("target-only")
                .long("target-only")
                .action(ArgAction::SetTrue)
                .help("Skip discovery, and only rewrite the file for k3s or RKE2 from kubelet.env"),
        )
        .after_help("Examples:\n  sudo nodemeta write\n  nodemeta write --output-dir ./out --state-dir ./state")
}

pub(super) async fn run(invocation: Invocation, arguments: &ArgMatches) -> Result<(), Error> {
    if arguments.get_flag("target-only") {
        let (context, settings) = (&invocation.context, &invocation.context.settings);
        let target = settings.target.ok_or(ConfigError("--target-only needs --target k3s or --target rke2".into()))?;
        return if settings.dry_run { Ok(()) } else { rewrite_target(context, target).map(drop) };
    }
    let (identity, discoverer) = invocation.identify().await?;
    if invocation.context.settings.dry_run {
        tracing::warn!(target: PROGRESS, "dry run: nothing is written");
        return Ok(());
    }
    let withheld = ForeignLabels::load(&invocation.context, &identity);
    for path in write_files(&invocation.context, &identity, &withheld)? {
        tracing::info!("wrote {}", path.display());
    }
    // The state serves only a later outage, so the kubelet need not go without its files.
    if let Some(Err(error)) = discoverer.state().map(|state| state.save(&invocation.context)) {
        tracing::warn!("{error}");
    }
    Ok(())
}
