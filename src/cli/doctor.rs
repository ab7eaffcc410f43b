//! `nodemeta doctor`

use clap::Command;

use super::{Context, print};
use crate::doctor::Diagnosis;
use crate::error::Error;
use crate::output::style::Style;

pub(super) fn command() -> Command {
    Command::new("doctor").about("Check the evidence, each source, the kubelet's setup and the Node").after_help(
        "It changes nothing, and exits non-zero on a problem.\n\n\
         Examples:\n  sudo nodemeta doctor\n  sudo nodemeta doctor --timeout 5s",
    )
}

pub(super) async fn run(context: Context) -> Result<(), Error> {
    let diagnosis = Diagnosis::make(context.world, context.settings, &context.warnings).await;
    print(&diagnosis.render(Style::for_stream(&std::io::stdout())))?;
    diagnosis.outcome()
}
