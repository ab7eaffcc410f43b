//! `nodemeta write`

use clap::Command;

use super::Invocation;
use super::invocation::with_warnings_logged;
use crate::PROGRESS;
use crate::context::Context;
use crate::discover::{Discoverer, provider_id_alone};
use crate::error::Error;
use crate::model::{Identity, Scope};
use crate::output::{ForeignLabels, NodeIps, StaleFiles, write_files, write_provider_id_alone};

pub(super) fn command() -> Command {
    Command::new("write")
        .about("Write identity.json and kubelet.env, once")
        .after_help("Examples:\n  sudo nodemeta write\n  nodemeta write --output-dir ./out --state-dir ./state")
}

pub(super) async fn run(invocation: Invocation) -> Result<(), Error> {
    remove_stale_files(&invocation.context, None).await?;
    let made = Discoverer::new(invocation.context.clone()).await;
    if let Err(error) = &made
        && let Some(identity) = provider_id_alone(&invocation.context, error).await
    {
        remove_stale_files(&invocation.context, Some(&identity)).await?;
        write_provider_id_alone(&invocation.context, &identity)?;
    }
    let mut discoverer = made?;
    NodeIps::recall(&mut discoverer);
    let discovery = discoverer.discover(Scope::ALL).await;
    remove_stale_files(&invocation.context, discovery.known.as_ref()).await?;
    let identity = with_warnings_logged(discovery)?;
    if invocation.context.settings.dry_run {
        tracing::warn!(target: PROGRESS, "dry run: nothing is written");
        return Ok(());
    }
    let withheld = ForeignLabels::load(&invocation.context, &identity);
    for path in write_files(&invocation.context, &identity, &withheld, None)? {
        tracing::info!("wrote {}", path.display());
    }
    // The state serves only a later outage, so the kubelet need not go without its files.
    if let Some(Err(error)) = discoverer.state().map(|state| state.save(&invocation.context)) {
        tracing::warn!("{error}");
    }
    Ok(())
}

async fn remove_stale_files(context: &Context, known: Option<&Identity>) -> Result<(), Error> {
    let stale = StaleFiles::find(context, known).await.filter(|_| !context.settings.dry_run);
    stale.map_or(Ok(()), |stale| stale.remove(context))
}
