//! `nodemeta write`

use clap::Command;

use super::Context;
use crate::discover::PROGRESS;
use crate::error::Error;
use crate::output::{ForeignLabels, write_files};

pub(super) fn command() -> Command {
    Command::new("write")
        .about("Write identity.json and kubelet.env, once")
        .after_help("Examples:\n  sudo nodemeta write\n  nodemeta write --output-dir ./out --state-dir ./state")
}

pub(super) async fn run(context: Context) -> Result<(), Error> {
    let (identity, discoverer) = context.identify().await?;
    if context.settings.dry_run {
        tracing::warn!(target: PROGRESS, "dry run: nothing is written");
        return Ok(());
    }
    let withheld = ForeignLabels::load(&context.world, &context.settings, &identity);
    for path in write_files(&context.world, &context.settings, &identity, &withheld)? {
        tracing::info!("wrote {}", path.display());
    }
    // The state serves only a later outage, so the kubelet need not go without its files.
    discoverer.save_state().unwrap_or_else(|error| tracing::warn!("{error}"));
    Ok(())
}
