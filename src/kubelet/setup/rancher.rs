//! k3s and RKE2: a link in `config.yaml.d` to a file under `/run`, so that a clone never has its template's identity.

use super::{Change, Connection, Distribution, Wanted};
use crate::config::{ConfigError, Target};
use crate::host::Root;
use crate::kubelet::target::{self, OwnOptions};

const TEMPLATE: &str = include_str!("../../../systemd/k3s-drop-in.conf");

pub(super) fn connect(root: &Root, target: Target, output_dir: &str, program: &str) -> Result<Connection, ConfigError> {
    let (name, main) = (target.name(), target::main_config(target));
    let own = OwnOptions::read(root, target).map_err(ConfigError)?;
    if let Some(other) = own.values("config").chain(own.values("c")).find(|path| *path != main) {
        return Err(ConfigError(format!("{name} is started with --config {other}; move that file to {main}")));
    }
    let file = format!("{output_dir}/{}", target::file_name(target));
    let drop_in = TEMPLATE.replace("/usr/bin/nodemeta", program).replace("--target k3s", &format!("--target {name}"));
    let mut changes: Vec<Change> = (Distribution::Rancher(target).drop_ins().into_iter())
        .map(|path| Change::new(path, Wanted::Text(drop_in.clone())))
        .collect();
    changes.push(Change::new(&file, Wanted::Present));
    changes.push(Change::new(target::link(target), Wanted::Link(file.clone())));
    let data_dir = own.values("data-dir").chain(own.values("d")).last().filter(|folder| folder.starts_with('/'));
    let kubeconfig = data_dir.map(|folder| format!("{}/agent/kubelet.kubeconfig", folder.trim_end_matches('/')));
    // With a link that leads nowhere, k3s silently ignores all its config files.
    Ok(Connection { changes, kubeconfig, needed_at_boot: Some(file) })
}
