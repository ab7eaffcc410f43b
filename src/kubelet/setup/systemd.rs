//! Telling a running systemd of the changes. That starts nothing, and never touches the kubelet.

use std::path::Path;
use std::process::Command;

use super::own_files;
use crate::error::Error;
use crate::host::Root;

/// Whether the root is a machine that systemd has booted.
pub fn is_running(root: &Root) -> bool {
    root.resolve("/run/systemd/system").is_dir()
}

/// Returns whether it has restarted the agent.
pub fn reload(root: &Root, restart_agent: bool) -> Result<bool, Error> {
    if root.path() != Path::new("/") || !is_running(root) {
        return Ok(false);
    }
    run(&["systemctl", "daemon-reload"])?;
    let tmpfiles = own_files::tmpfiles(root);
    if own_files::is_ours(root, tmpfiles) {
        run(&["systemd-tmpfiles", "--create", tmpfiles])?;
    }
    // One that runs would give a kubelet that starts next the flags of its old settings.
    if restart_agent {
        run(&["systemctl", "try-restart", "nodemeta.service"])?;
    }
    Ok(restart_agent && run(&["systemctl", "is-active", "--quiet", "nodemeta.service"]).is_ok())
}

fn run(words: &[&str]) -> Result<(), Error> {
    match Command::new(words[0]).args(&words[1..]).status() {
        Ok(status) if status.success() => Ok(()),
        _ => Err(Error::Failed(format!(
            "the files are in place, but this failed and is still to do: {}",
            words.join(" ")
        ))),
    }
}
