//! The installers. All that is particular to one is in its own file.

pub(super) mod k0s;
pub(super) mod k3s;
mod kubeadm;
mod microk8s;
mod rke2;

use std::ptr;

use super::layout::{Kubelet, LayoutError};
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

pub static INSTALLERS: [Installer; 5] =
    [kubeadm::INSTALLER, k3s::INSTALLER, rke2::INSTALLER, k0s::INSTALLER, microk8s::INSTALLER];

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
