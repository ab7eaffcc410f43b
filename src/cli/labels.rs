//! `nodemeta labels`

use clap::Command;

use super::invocation::with_warnings_logged;
use super::{Invocation, print};
use crate::discover::Discoverer;
use crate::error::Error;
use crate::kubelet::KubeletFlags;
use crate::model::Scope;
use crate::model::labels::FIELDS;
use crate::output::ForeignLabels;

pub(super) fn command() -> Command {
    Command::new("labels")
        .about("Print one line for kubelet --node-labels")
        .after_help("Examples:\n  kubelet --node-labels=\"$(nodemeta labels)\"\n  nodemeta labels --label example.org/pool=blue --beta-labels")
}

pub(super) async fn run(invocation: Invocation) -> Result<(), Error> {
    let context = &invocation.context;
    let mut discoverer = Discoverer::new(context.clone()).await?;
    let identity = with_warnings_logged(discoverer.discover(Scope::of(&FIELDS.map(|(field, _)| field))).await)?;
    let flags = KubeletFlags::new(&identity, context.settings.publish, &ForeignLabels::load(context, &identity));
    print(&(KubeletFlags::label_list(&flags.labels) + "\n"))?;
    // So that a stale snapshot does not win the next time. Any user may run this, and most may not save.
    // A contradiction would outlast this run's own credentials, which may be another cluster's.
    let state = discoverer.state().filter(|state| !context.settings.dry_run && !state.is_contradicted());
    if let Some(Err(error)) = state.map(|state| state.save(context)) {
        tracing::debug!("{error}");
    }
    Ok(())
}
