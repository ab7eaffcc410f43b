//! `nodemeta controller`

use clap::Command;
use tracing::level_filters::LevelFilter;

use super::Invocation;
use crate::config::Layer;
use crate::controller;
use crate::error::Error;

pub(super) fn command() -> Command {
    Command::new("controller")
        .about("Keep every Node of a cluster in line with the cloud, in place of a cloud controller")
        .after_help(
            "With default settings it only reports, in Events and metrics.\n\n\
         Examples:\n  nodemeta controller --initialize-node --lifecycle delete --dry-run\n  \
         nodemeta controller --sync-node --lifecycle evict --listen 127.0.0.1:19744",
        )
}

pub(super) async fn run(flags: &Layer) -> Result<(), Error> {
    let invocation = Invocation::load_for_cluster(flags)?;
    invocation.start_log(LevelFilter::INFO);
    Box::pin(controller::run(invocation.context)).await
}
