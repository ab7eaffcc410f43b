//! `nodemeta doctor`

use clap::Command;

use super::{Invocation, print};
use crate::doctor::Diagnosis;
use crate::error::Error;
use crate::output::style::Style;

pub(super) fn command() -> Command {
    Command::new("doctor").about("Check the evidence, each source, the kubelet's setup and the Node").after_help(
        "It changes nothing, and exits non-zero on a problem.\n\n\
         Examples:\n  sudo nodemeta doctor\n  sudo nodemeta doctor --timeout 5s",
    )
}

pub(super) async fn run(invocation: Invocation) -> Result<(), Error> {
    let diagnosis = Diagnosis::make(invocation.context, &invocation.warnings).await;
    print(&diagnosis.render(Style::for_stream(&std::io::stdout())))?;
    diagnosis.outcome()
}
