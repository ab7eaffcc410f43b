//! `nodemeta labels`

use clap::Command;

use super::{Context, print};
use crate::error::Error;
use crate::output::{ForeignLabels, KubeletFlags};

pub(super) fn command() -> Command {
    Command::new("labels")
        .about("Print one line for kubelet --node-labels")
        .after_help("Examples:\n  kubelet --node-labels=\"$(nodemeta labels)\"\n  nodemeta labels --label example.org/pool=blue --beta-labels")
}

pub(super) async fn run(context: Context) -> Result<(), Error> {
    let (identity, _) = context.identify().await?;
    let withheld = ForeignLabels::load(&context.world, &context.settings, &identity);
    let flags = KubeletFlags::new(&identity, context.settings.publish, &withheld);
    print(&(KubeletFlags::label_list(&flags.labels) + "\n"))
}
