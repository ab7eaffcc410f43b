//! What a kubelet will run with, read from its installer's units and files.

use std::collections::BTreeSet;

use super::installers::k0s;
use super::selection::Reason;
use super::unit::Unit;
use super::{KubeletFlags, redact};
use crate::config::Target;
use crate::model::{Failure, Family};

/// It sorts last, so that our copy of `ExecStart` follows every other.
pub(super) const DROP_IN: &str = "zz-nodemeta.conf";

#[derive(Debug, Default)]
pub struct Kubelet {
    /// The command without our flags. Empty before the install. Show it only through [`Self::command_with`].
    pub command: Vec<String>,
    pub kubeconfig: Option<String>,
    /// The Node's name, whatever the kubelet's certificate says.
    pub hostname_override: Option<String>,
    /// The name from which the installer makes the Node's, and that of the certificate.
    pub node_name: Option<String>,
    /// It runs with `--cloud-provider`, so without a node IP a controller chooses the Node's addresses.
    pub external: bool,
    /// The keys of the labels that the operator has set.
    pub labels: BTreeSet<String>,
    /// Why it must not get any of our labels.
    pub all_labels: Option<Reason>,
    /// Why it must not get our node IP.
    pub node_ip: Option<Reason>,
    /// Why it gets our node IP only if a setting asks for one.
    pub default_node_ip: Option<Reason>,
    /// Why it must not get our provider ID.
    pub provider_id: Option<Reason>,
    /// Set if it needs a node IP of each of its pods' families. Empty if those are not known.
    pub pod_families: Option<Vec<Family>>,
    pub delivery: Delivery,
}

/// How our values get there.
#[derive(Debug, Default)]
pub enum Delivery {
    /// As the kubelet's first flags, so that the operator's win.
    #[default]
    Flags,
    /// As k0s's last options. They must repeat the operator's `--kubelet-extra-args`, which they replace.
    K0s { extra_args: String },
    /// In a file, which k3s and RKE2 read through this link.
    ConfigFile { link: String, target: Target },
    /// They do not, and `sync-node` brings them once the Node has registered.
    None(LayoutError),
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum LayoutError {
    #[error(transparent)]
    Unreadable(#[from] Failure),
    #[error("{file} and its drop-ins do not give exactly one ExecStart")]
    NoCommand { file: String },
    #[error("{place} has a quote that is not closed")]
    OpenQuote { place: String },
    #[error("the variables in ExecStart add more than the limit of 1 MiB; check the unit's environment files")]
    LongCommand,
    #[error("the unit reads {path}, which nodemeta cannot resolve; name the file itself")]
    Pattern { path: String },
    #[error("{path}: {why}")]
    Malformed { path: String, why: String },
    #[error(
        "{file} starts {program}, and nodemeta cannot tell where the kubelet's flags go; \
         put $NODEMETA_KUBELET_ARGS ahead of the kubelet's other arguments there"
    )]
    UnknownCommand { file: String, program: String },
    #[error("{file} sets ExecStart after {DROP_IN}; give that file an earlier name")]
    LaterCommand { file: String },
    #[error("{file} has a prefix or an escape in ExecStart that nodemeta cannot repeat")]
    UnknownSyntax { file: String },
    /// Something that is particular to one installer.
    #[error("{0}")]
    Installer(&'static str),
}

impl Kubelet {
    /// The words that give the command these flags.
    pub fn arguments(&self, flags: &KubeletFlags) -> Vec<String> {
        match &self.delivery {
            Delivery::Flags => flags.arguments(),
            Delivery::K0s { extra_args } => k0s::arguments(flags, extra_args),
            Delivery::ConfigFile { .. } | Delivery::None(_) => Vec::new(),
        }
    }

    /// The command with these flags, fit to show.
    pub fn command_with(&self, flags: &KubeletFlags) -> Vec<String> {
        let at = if matches!(self.delivery, Delivery::Flags) { 1 } else { usize::MAX };
        let (before, after) = self.command.split_at(at.min(self.command.len()));
        redact::secrets(&[before, &self.arguments(flags), after].concat())
    }
}

/// The unit's `ExecStart`, if a drop-in of ours can replace it with a copy that has a variable.
pub(super) fn command_to_copy(unit: &Unit) -> Result<&str, LayoutError> {
    let line = unit.exec_start()?;
    let file = line.file.clone();
    if file != unit.path && file_name(&file) >= DROP_IN {
        return Err(LayoutError::LaterCommand { file });
    }
    // These prefixes turn variables off, or change what the words mean.
    if line.value.trim_start_matches(['-', '+', '!']).starts_with([':', '@', '|']) {
        return Err(LayoutError::UnknownSyntax { file });
    }
    Ok(&line.value)
}

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
