//! Every Node against the cloud: once for `audit`, and in a loop for `controller`.
//!
//! `lookup` finds a Node's instance. `compare` and `lifecycle` are pure, and hold every rule.

pub mod audit;
pub mod compare;
pub mod controller;
mod lifecycle;
mod lookup;

use std::path::PathBuf;
use std::sync::Arc;

use crate::config::ConfigError;
use crate::context::Context;
use crate::inventory::Connection;
use crate::kube::credentials::{Access, Credentials};
use crate::kube::{self, Client};

/// Nodes in one page of a list. Each has up to 50 images, and a page is held several times over while it is parsed.
const PAGE_SIZE: u32 = 100;
const MAX_PAGE_BYTES: usize = 32 << 20;

/// Both clients. This sends nothing.
async fn connect(context: &mut Context) -> Result<(Client, Connection), ConfigError> {
    // We do not write labels through a kubelet, so its limits do not apply.
    Arc::make_mut(&mut context.settings).node.any_tag_label = true;
    let inventory = Connection::connect(context.clone(), None).await?;
    let sync = &context.settings.sync;
    let kubeconfigs = sync.kubeconfig.clone().map_or_else(kubectls_kubeconfigs, |path| vec![path]);
    let access = Access { kubeconfigs, api_server: sync.api_server.clone(), root: context.host.root.path().to_owned() };
    match Credentials::load(&access) {
        Ok(_) => Ok((Client::new(access, MAX_PAGE_BYTES), inventory)),
        Err(kube::Error::NoKubeconfig(path)) => {
            Err(ConfigError(format!("there is no kubeconfig {}; name one with --kubeconfig", path.display())))
        }
        Err(error) => Err(ConfigError(error.to_string())),
    }
}

fn kubectls_kubeconfigs() -> Vec<PathBuf> {
    match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => std::env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect(),
        None => Vec::from_iter(std::env::home_dir().map(|home| home.join(".kube/config")).filter(|path| path.exists())),
    }
}
