//! RKE2, which reads its options with k3s's code.

use super::{Installer, k3s};
use crate::config::Target;

pub(super) const INSTALLER: Installer = Installer {
    name: "rke2",
    units: &["rke2-server.service", "rke2-agent.service"],
    unit_prefix: Some("rke2"),
    kubeconfig: "/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
    target: Some(Target::Rke2),
    read: |root, installer, units| k3s::read(root, installer, Target::Rke2, units),
    hook: Some(|_| Ok(None)),
};
