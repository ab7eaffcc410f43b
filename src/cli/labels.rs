//! `nodemeta labels`

use clap::Command;

use super::{Invocation, print};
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
    let identity = invocation.identify(Scope::of(&FIELDS.map(|(field, _)| field))).await?;
    let withheld = ForeignLabels::load(&invocation.context, &identity);
    let flags = KubeletFlags::new(&identity, invocation.context.settings.publish, &withheld);
    print(&(KubeletFlags::label_list(&flags.labels) + "\n"))
}
