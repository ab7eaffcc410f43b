//! The ways in which a node runs its kubelet.

use crate::config::{ConfigError, Target};
use crate::host::Root;
use crate::kubelet::Unit;
use crate::kubelet::target;
use crate::model::Failure;
use crate::model::text::join;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Distribution {
    Kubeadm,
    Rancher(Target),
}

impl Distribution {
    pub const ALL: [Self; 3] = [Self::Kubeadm, Self::Rancher(Target::K3s), Self::Rancher(Target::Rke2)];

    pub fn name(self) -> &'static str {
        self.target().map_or("kubeadm", Target::name)
    }

    pub fn target(self) -> Option<Target> {
        if let Self::Rancher(target) = self { Some(target) } else { None }
    }

    /// Where the kubelet's kubeconfig usually is.
    pub fn kubeconfig(self) -> &'static str {
        match self {
            Self::Kubeadm => "/etc/kubernetes/kubelet.conf",
            Self::Rancher(Target::K3s) => "/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
            Self::Rancher(Target::Rke2) => "/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
        }
    }

    /// The units that may run the kubelet.
    pub fn units(self) -> &'static [&'static str] {
        self.target().map_or(&["kubelet.service"], target::units)
    }

    /// Our drop-in for each of them.
    pub fn drop_ins(self) -> Vec<String> {
        self.units().iter().map(|unit| format!("/etc/systemd/system/{unit}.d/20-nodemeta.conf")).collect()
    }

    pub fn installed(root: &Root) -> Vec<Self> {
        let has = |unit: &&str| !matches!(Unit::read(root, unit), Err(Failure::Absent(_)));
        Self::ALL.into_iter().filter(|distribution| distribution.units().iter().any(has)).collect()
    }

    pub fn detect(root: &Root) -> Result<Self, ConfigError> {
        match Self::installed(root)[..] {
            [only] => Ok(only),
            [] => Err(ConfigError(
                "found no unit of the kubelet, k3s or RKE2; install the kubelet and kubeadm first, \
                 or name one that will come later: nodemeta setup k3s"
                    .into(),
            )),
            ref several => Err(ConfigError(format!(
                "found the units of {}; name the one that runs, as in: nodemeta setup {}",
                join(several.iter().map(|found| found.name()), " and "),
                several[0].name()
            ))),
        }
    }
}
