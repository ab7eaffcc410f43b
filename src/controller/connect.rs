//! The clients that `controller` and `audit` both need. Making them sends nothing.

use std::path::PathBuf;
use std::sync::Arc;

use strum::VariantArray;

use crate::config::ConfigError;
use crate::context::Context;
use crate::inventory::{Connection, Inventory};
use crate::kube::credentials::{Access, Credentials};
use crate::kube::{self, Client};
use crate::model::labels::value_for;
use crate::model::text::{closest, excerpt, join};
use crate::node::{FindingKind, Rules};

const MAX_PAGE_BYTES: usize = 32 << 20;

pub async fn connect(context: &mut Context) -> Result<(Client, Inventory, Rules), ConfigError> {
    // We do not write labels through a kubelet, so its limits do not apply.
    Arc::make_mut(&mut context.settings).node.any_tag_label = true;
    check_finding_kinds(&context.settings.cluster.skip_findings)?;
    let connection = Connection::connect(context.clone(), None).await?;
    let sync = &context.settings.sync;
    let rules = Rules {
        settings: context.settings.clone(),
        cloud: connection.cloud(),
        region: connection.region().map(|region| value_for(&region)),
        own_node: sync.node_name.clone().or_else(|| Some(context.host.hostname()?.to_lowercase())),
    };
    let kubeconfigs = sync.kubeconfig.clone().map_or_else(kubectls_kubeconfigs, |path| vec![path]);
    let access = Access { kubeconfigs, api_server: sync.api_server.clone(), root: context.host.root.path().to_owned() };
    match Credentials::load(&access) {
        Ok(_) => Ok((Client::new(access, MAX_PAGE_BYTES), Inventory::new(connection), rules)),
        Err(kube::Error::NoKubeconfig(path)) => {
            Err(ConfigError(format!("there is no kubeconfig {}; name one with --kubeconfig", path.display())))
        }
        Err(error) => Err(ConfigError(error.to_string())),
    }
}

fn check_finding_kinds(kinds: &[String]) -> Result<(), ConfigError> {
    let names = || FindingKind::VARIANTS.iter().map(|kind| kind.name());
    let Some(unknown) = kinds.iter().find(|kind| !names().any(|name| name == *kind)) else { return Ok(()) };
    let advice = match closest(unknown, names()) {
        Some(name) => format!("did you mean {name}?"),
        None => format!("the kinds are {}", join(names(), ", ")),
    };
    Err(ConfigError(format!("skip-finding: \"{}\" is no kind of finding; {advice}", excerpt(unknown))))
}

fn kubectls_kubeconfigs() -> Vec<PathBuf> {
    match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => std::env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect(),
        None => Vec::from_iter(std::env::home_dir().map(|home| home.join(".kube/config")).filter(|path| path.exists())),
    }
}
