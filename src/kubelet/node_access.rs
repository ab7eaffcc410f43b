//! How the agent reaches its Node: as this machine's kubelet does.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::layout::{Kubelet, LayoutError};
use super::{INSTALLERS, Installer, hook, setup};
use crate::context::Context;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NodeAccess {
    /// It may not exist yet.
    pub kubeconfig: PathBuf,
    /// The Node's name. It beats the certificate's, which MicroK8s takes from the host whatever the kubelet is told.
    pub hostname_override: Option<String>,
    /// Stands in for the host's name, where the certificate names no Node.
    pub node_name: Option<String>,
}

impl NodeAccess {
    /// `None` in a pod, which has its own credentials, and where setup has not been run.
    pub fn after_setup(context: &Context) -> Option<Self> {
        let is_pod = context.host.variable("KUBERNETES_SERVICE_HOST").is_some();
        (!is_pod && setup::is_done(&context.host.root)).then(|| Self::find(context))
    }

    /// Whether the kubeconfig is older than `setup` or than this boot. A newer one is no sign of a Node:
    /// `kubeadm init` writes it before there is an API server.
    pub fn was_member_before(context: &Context) -> bool {
        let kubeconfig = context.settings.sync.kubeconfig.clone();
        let kubeconfig = kubeconfig.or_else(|| Some(Self::after_setup(context)?.kubeconfig));
        let Some(file) = kubeconfig.and_then(|path| path.metadata().ok()) else { return false };
        // k3s rewrites the file at each start.
        let written = [file.created(), file.modified()].into_iter().flatten().min();
        written.is_some() && written < setup::time(&context.host.root).max(boot_time())
    }

    pub fn find(context: &Context) -> Self {
        let (installer, kubelet) = Installer::in_use(context);
        let Kubelet { kubeconfig, hostname_override, node_name, .. } = kubelet.unwrap_or_default();
        let kubeconfig = context.host.root.resolve(kubeconfig.as_deref().unwrap_or(installer.kubeconfig));
        Self { kubeconfig, hostname_override, node_name }
    }
}

fn boot_time() -> Option<SystemTime> {
    let uptime = std::fs::read_to_string("/proc/uptime").ok()?;
    SystemTime::now().checked_sub(Duration::try_from_secs_f64(uptime.split(' ').next()?.parse().ok()?).ok()?)
}

impl Installer {
    /// The one that last started, else the one that `target` names, else the likeliest.
    pub fn in_use(context: &Context) -> (&'static Self, Result<Kubelet, LayoutError>) {
        let root = &context.host.root;
        let unit = hook::last_unit(&context.output_dir());
        let kubelet = |installer: &Self| installer.kubelet(root, unit.as_deref());
        let has_joined = |installer: &&Self| {
            let kubeconfig = kubelet(installer).ok().and_then(|kubelet| kubelet.kubeconfig);
            root.resolve(kubeconfig.as_deref().unwrap_or(installer.kubeconfig)).exists()
        };
        let installed = Self::installed(root);
        let installer = (unit.as_deref().and_then(|unit| Self::of_unit(root, unit)))
            .filter(|installer| installed.contains(installer))
            .or_else(|| Self::of_target(context.settings.target?))
            .or_else(|| installed.iter().copied().find(has_joined))
            .or_else(|| installed.first().copied())
            .or_else(|| INSTALLERS.iter().find(has_joined))
            .unwrap_or(&INSTALLERS[0]);
        (installer, kubelet(installer))
    }
}
