//! `nodemeta run`

use clap::Command;
use tracing::level_filters::LevelFilter;

use super::Invocation;
use crate::agent::{self, systemd};
use crate::config::{ConfigError, Layer};
use crate::error::Error;

pub(super) fn command() -> Command {
    Command::new("run")
        .about("Run the agent: write the files, refresh them, and with --sync-node keep the Node up to date")
        .after_help(
            "SIGHUP reloads the settings and credentials, and refreshes at once.\n\n\
         Examples:\n  sudo nodemeta run --listen 127.0.0.1:19743\n  \
         sudo nodemeta run --sync-node --kubeconfig /etc/kubernetes/kubelet.conf --dry-run",
        )
}

pub(super) async fn run(flags: &Layer) -> Result<(), Error> {
    let load = || {
        let invocation = Invocation::load(flags)?;
        invocation.start_log(LevelFilter::INFO);
        Ok(invocation.context)
    };
    let context = load().inspect_err(|ConfigError(why)| {
        // A mistake in our settings must not hold the kubelet back.
        systemd::status(why);
        systemd::ready();
    })?;
    agent::run(context, &load).await
}
