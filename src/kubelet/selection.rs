//! Which of our values a kubelet gets. What the operator has decided is neither repeated nor overridden.

use serde::Deserialize;

use super::KubeletFlags;
use super::layout::{Delivery, Kubelet, LayoutError};
use crate::cloud::{self, Cloud};
use crate::context::Context;
use crate::host::read_given;
use crate::model::{Family, Interfaces};

const IDENTITY_LIMIT: u64 = 16 << 20;

#[derive(Debug, Default)]
pub struct Selection {
    pub given: KubeletFlags,
    /// Such as `the node IP`, each with its reason.
    pub left_out: Vec<(String, Reason)>,
}

/// Why a value is left out.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Reason {
    #[error("the installer's option {0} decides it")]
    Option(String),
    #[error("the installer's options set that label")]
    Label,
    #[error("{0} sets it")]
    ConfigFile(String),
    #[error("no file sets ${0} in ExecStart, which could hold one")]
    UnsetVariable(String),
    #[error("with --cloud-provider=external it would hide the Node's other addresses; ip-family asks for it")]
    External,
    #[error("cluster-cidr has a family that it lacks; see ip-family")]
    OtherFamily,
    #[error("this machine has IPv4 and IPv6, and the cluster may need both; ip-family asks for it")]
    DualStack,
    /// Something that is particular to one installer.
    #[error("{0}")]
    Installer(&'static str),
    #[error(transparent)]
    Layout(LayoutError),
}

impl Selection {
    pub fn new(context: &Context, kubelet: &Kubelet, flags: KubeletFlags) -> Self {
        let mut selection = Self::default();
        if let Delivery::None(why) = &kubelet.delivery {
            selection.left_out.push(("every value".into(), Reason::Layout(why.clone())));
            return selection;
        }
        for (key, value) in flags.labels {
            let reason = kubelet.labels.contains(&key).then_some(Reason::Label).or(kubelet.all_labels.clone());
            if selection.admits(&format!("the label {key}"), reason) {
                selection.given.labels.insert(key, value);
            }
        }
        let node_ip = flags.node_ip.filter(|ip| selection.admits("the node IP", against_node_ip(context, kubelet, ip)));
        let provider_id =
            flags.provider_id.filter(|_| selection.admits("the provider ID", kubelet.provider_id.clone()));
        selection.given = KubeletFlags { node_ip, provider_id, ..selection.given };
        selection
    }

    fn admits(&mut self, subject: &str, reason: Option<Reason>) -> bool {
        reason.map(|reason| self.left_out.push((subject.to_owned(), reason))).is_none()
    }
}

fn against_node_ip(context: &Context, kubelet: &Kubelet, node_ip: &str) -> Option<Reason> {
    let asked_for = context.settings.node.node_ip_is_explicit();
    let has = |family: &Family| node_ip.split(',').flat_map(str::parse).any(|ip| Family::of(ip) == *family);
    match kubelet.pod_families.as_deref() {
        _ if kubelet.node_ip.is_some() => kubelet.node_ip.clone(),
        // Without it the Node would have no address, since an external kubelet reports none.
        _ if kubelet.external && !controller_knows_addresses(context) => None,
        _ if kubelet.external && !asked_for => Some(Reason::External),
        _ if kubelet.default_node_ip.is_some() && !asked_for => kubelet.default_node_ip.clone(),
        Some([]) if !asked_for && context.host.interfaces().is_ok_and(|local| is_dual_stack(&local)) => {
            Some(Reason::DualStack)
        }
        Some(families) if !families.iter().all(has) => Some(Reason::OtherFamily),
        _ => None,
    }
}

/// Whether a cloud controller can learn this machine's addresses from the cloud that the agent has found.
fn controller_knows_addresses(context: &Context) -> bool {
    #[derive(Deserialize)]
    struct Identity {
        cloud: String,
    }
    let written = read_given(&context.output_dir().join("identity.json"), IDENTITY_LIMIT).unwrap_or_default();
    let cloud = serde_json::from_slice(&written).ok().and_then(|Identity { cloud }| cloud::named(&cloud));
    cloud.is_none_or(Cloud::api_knows_addresses)
}

/// Whether the interfaces of the default routes have addresses of both families.
fn is_dual_stack(local: &Interfaces) -> bool {
    let families = [Family::V4, Family::V6];
    let links = || families.iter().filter_map(|family| local.default_link(*family));
    families.iter().all(|family| links().any(|link| link.usable_ips().any(|ip| Family::of(ip) == *family)))
}
