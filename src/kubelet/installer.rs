//! The installers, as rows of data.

use std::ptr;

use super::layout::{Kubelet, LayoutError, k0s, kubelet_service, microk8s, rancher};
use super::unit::Unit;
use crate::config::Target;
use crate::host::Root;
use crate::model::Failure;

/// One way to run a kubelet.
#[derive(Debug)]
pub struct Installer {
    /// As `setup` takes it.
    pub name: &'static str,
    /// They get the hook even before they exist, since a new unit can be started without running the generators.
    pub units: &'static [&'static str],
    /// How the names of its other units start.
    pub unit_prefix: Option<&'static str>,
    /// Where the kubelet's kubeconfig is, unless an option moves it.
    pub kubeconfig: &'static str,
    /// Set if it takes our values through a config file.
    pub target: Option<Target>,
    /// Reads what the kubelet will run with. Before the install there are no units.
    pub(super) read: fn(&Root, &Installer, &[Unit]) -> Result<Kubelet, LayoutError>,
    /// The unit's `ExecStart` with our variable in it, if it needs that. Without this, the unit gets no hook.
    pub(super) hook: Option<AddVariable>,
}

type AddVariable = fn(&Unit) -> Result<Option<String>, LayoutError>;

pub static INSTALLERS: [Installer; 5] = [
    // Also image-builder, Flatcar, CKS, KubeKey, Kubespray, kOps, Gardener and Magnum.
    Installer {
        name: "kubeadm",
        units: &["kubelet.service"],
        unit_prefix: None,
        kubeconfig: "/etc/kubernetes/kubelet.conf",
        target: None,
        read: kubelet_service::read,
        hook: Some(kubelet_service::add_variable),
    },
    Installer {
        name: "k3s",
        // The last is a transient unit, in which k3s-ansible first starts a server.
        units: &["k3s.service", "k3s-agent.service", "k3s-init.service"],
        unit_prefix: Some("k3s"),
        kubeconfig: "/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
        target: Some(Target::K3s),
        read: |root, installer, units| rancher::read(root, installer, Target::K3s, units),
        hook: Some(|_| Ok(None)),
    },
    Installer {
        name: "rke2",
        units: &["rke2-server.service", "rke2-agent.service"],
        unit_prefix: Some("rke2"),
        kubeconfig: "/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
        target: Some(Target::Rke2),
        read: |root, installer, units| rancher::read(root, installer, Target::Rke2, units),
        hook: Some(|_| Ok(None)),
    },
    Installer {
        name: "k0s",
        units: &["k0sworker.service", "k0scontroller.service"],
        unit_prefix: None,
        kubeconfig: "/var/lib/k0s/kubelet.conf",
        target: None,
        read: k0s::read,
        hook: Some(k0s::add_variable),
    },
    Installer {
        name: "microk8s",
        units: &["snap.microk8s.daemon-kubelite.service"],
        unit_prefix: None,
        kubeconfig: "/var/snap/microk8s/current/credentials/kubelet.config",
        target: None,
        read: microk8s::read,
        hook: None,
    },
];

impl PartialEq for Installer {
    fn eq(&self, other: &Self) -> bool {
        ptr::eq(self, other)
    }
}

impl Installer {
    pub fn named(name: &str) -> Option<&'static Self> {
        INSTALLERS.iter().find(|installer| installer.name.eq_ignore_ascii_case(name))
    }

    pub fn of_target(target: Target) -> Option<&'static Self> {
        INSTALLERS.iter().find(|installer| installer.target == Some(target))
    }

    pub fn of_unit(root: &Root, unit: &str) -> Option<&'static Self> {
        INSTALLERS.iter().find(|installer| installer.unit_names(root).iter().any(|name| name == unit))
    }

    /// Those that have a unit here.
    pub fn installed(root: &Root) -> Vec<&'static Self> {
        let exists = |name: &String| !matches!(Unit::read(root, name), Err(Failure::Absent(_)));
        INSTALLERS.iter().filter(|installer| installer.unit_names(root).iter().any(exists)).collect()
    }

    /// The usual names, and those of renamed units. A job such as `k3s-backup.service` is none of them.
    pub fn unit_names(&self, root: &Root) -> Vec<String> {
        let runs_a_node = |name: &String| {
            let command = Unit::read(root, name).ok().and_then(|unit| unit.command().ok()).unwrap_or_default();
            command.iter().any(|word| word == "server" || word == "agent")
        };
        let others = self.unit_prefix.into_iter().flat_map(|prefix| Unit::names(root, prefix));
        let renamed = others.filter(|name| !self.units.contains(&name.as_str())).filter(runs_a_node);
        self.units.iter().map(|name| (*name).to_owned()).chain(renamed).collect()
    }

    /// What the kubelet will run with. `starting` names the unit, where several are installed.
    pub fn kubelet(&self, root: &Root, starting: Option<&str>) -> Result<Kubelet, LayoutError> {
        let (mut units, mut unreadable) = (Vec::new(), None);
        for name in self.unit_names(root) {
            match Unit::read(root, &name) {
                Ok(unit) => units.push(unit),
                Err(Failure::Absent(_)) => {}
                Err(failure) => unreadable = Some(failure),
            }
        }
        units.sort_by_key(|unit| Some(unit.name.as_str()) != starting);
        match unreadable {
            Some(failure) if units.is_empty() => Err(failure.into()),
            _ => (self.read)(root, self, &units),
        }
    }
}
