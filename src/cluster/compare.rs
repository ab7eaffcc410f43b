//! Where a Node differs from its instance. Pure.

use serde::Serialize;
use strum::{IntoStaticStr, VariantArray};

use super::lookup::{Answer, Instance, Lookup};
use crate::kube::Node;
use crate::kube::node::is_ip;
use crate::kube::plan::UNINITIALIZED;
use crate::model::text::join;
use crate::model::{InstanceState, NodeOptions, labels};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, IntoStaticStr, VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    Running,
    Stopped,
    Other,
    Deleted,
    Unseen,
    Unknown,
    Foreign,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, IntoStaticStr, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Kind {
    ProviderIdMissing,
    ProviderIdDiffers,
    DuplicateInstance,
    LabelMissing,
    LabelDiffers,
    AddressDiffers,
    Uninitialized,
    InstanceStopped,
    InstanceDeleted,
    InstanceUnseen,
}

impl Kind {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn remedy(self) -> &'static str {
        match self {
            Self::ProviderIdMissing | Self::LabelMissing => "run the controller or the agent with sync-node",
            Self::ProviderIdDiffers => "a provider ID cannot be changed: delete the Node and restart its kubelet",
            Self::DuplicateInstance => "delete the Node that the machine no longer uses",
            Self::LabelDiffers => "check what selects on it; then use sync-node with overwrite-labels, or skip-label",
            Self::AddressDiffers => "correct the kubelet's node IP, or run the controller with initialize-node",
            Self::Uninitialized => "run the controller or the DaemonSet with initialize-node",
            Self::InstanceStopped => "start the instance, or free its Pods with the controller's lifecycle = evict",
            Self::InstanceDeleted => "delete the Node, or run the controller with lifecycle = delete",
            Self::InstanceUnseen => {
                "check the credentials' project, region and rights; if the instance is gone, delete the Node"
            }
        }
    }
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    pub kind: Kind,
    pub key: Option<String>,
    /// What the Node says.
    pub node: Option<String>,
    /// What the cloud says.
    pub cloud: Option<String>,
    pub remedy: &'static str,
}

impl Finding {
    fn new(kind: Kind, key: Option<&str>, node: Option<&str>, cloud: Option<&str>) -> Self {
        let [key, node, cloud] = [key, node, cloud].map(|text| text.map(str::to_owned));
        Self { kind, key, node, cloud, remedy: kind.remedy() }
    }
}

impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.kind.name())?;
        self.key.iter().try_for_each(|key| write!(f, " {key}"))?;
        self.node.iter().try_for_each(|value| write!(f, ", on the Node {value:?}"))?;
        self.cloud.iter().try_for_each(|value| write!(f, ", in the cloud {value:?}"))?;
        write!(f, "; {}", self.remedy)
    }
}

pub(super) fn state(answer: &Answer) -> State {
    match answer {
        Answer::Present(instance) => match instance.state {
            InstanceState::Running => State::Running,
            InstanceState::Stopped => State::Stopped,
            InstanceState::Other => State::Other,
        },
        Answer::Deleted => State::Deleted,
        Answer::Recoverable | Answer::Unseen => State::Unseen,
        Answer::Unknown(_) => State::Unknown,
        Answer::Foreign => State::Foreign,
    }
}

/// `duplicate` is another Node of the same instance.
pub(super) fn compare(node: &Node, lookup: &Lookup, duplicate: Option<&str>, options: &NodeOptions) -> Vec<Finding> {
    let plain = |kind| Finding::new(kind, None, None, None);
    let mut findings = match &lookup.answer {
        Answer::Foreign | Answer::Unknown(_) => return Vec::new(),
        // The instance in its provider ID is not the Node's, so nothing else about it matters.
        _ if lookup.other_machine.is_some() => {
            let machine = lookup.other_machine.as_deref();
            return vec![Finding::new(Kind::ProviderIdDiffers, None, Some(&node.provider_id), machine)];
        }
        Answer::Deleted => vec![plain(Kind::InstanceDeleted)],
        Answer::Recoverable => {
            vec![Finding::new(Kind::InstanceUnseen, None, None, Some("deleted, but can be restored"))]
        }
        Answer::Unseen => vec![plain(Kind::InstanceUnseen)],
        Answer::Present(instance) => {
            let mut findings = Vec::from_iter(provider_id(node, lookup, instance, options));
            findings.extend(labels(node, instance, options));
            findings.extend(addresses(node, instance));
            findings.extend((instance.state == InstanceState::Stopped).then(|| plain(Kind::InstanceStopped)));
            findings
        }
    };
    findings
        .extend(duplicate.map(|name| Finding::new(Kind::DuplicateInstance, None, Some(name), lookup.id.as_deref())));
    findings.extend(node.has_taint(UNINITIALIZED).then(|| plain(Kind::Uninitialized)));
    findings.sort();
    findings
}

fn provider_id(node: &Node, lookup: &Lookup, instance: &Instance, options: &NodeOptions) -> Option<Finding> {
    let wanted = instance.desired.provider_id.as_deref()?;
    // Each of the cloud's forms names the instance, so one is wrong only if the operator asks for another.
    let any_form_will_do = lookup.by_provider_id && options.provider_id_format.is_none();
    match node.provider_id.as_str() {
        "" => Some(Finding::new(Kind::ProviderIdMissing, None, None, Some(wanted))),
        current if current == wanted || any_form_will_do => None,
        current => Some(Finding::new(Kind::ProviderIdDiffers, None, Some(current), Some(wanted))),
    }
}

fn labels(node: &Node, instance: &Instance, options: &NodeOptions) -> Vec<Finding> {
    let wanted = &instance.desired.labels;
    let mut findings = Vec::new();
    for (key, value) in wanted.iter().filter(|(key, _)| *key != labels::CLOUD) {
        let keys = labels::FIELDS.iter().find_map(|(_, keys)| keys.strip_prefix(&[key.as_str()])).unwrap_or_default();
        let is_compared =
            |twin: &&str| !wanted.contains_key(*twin) && !options.skip_labels.iter().any(|key| key == twin);
        for compared in keys.iter().copied().filter(is_compared).chain([key.as_str()]) {
            match node.metadata.labels.get(compared) {
                None if compared == key => {
                    findings.push(Finding::new(Kind::LabelMissing, Some(key), None, Some(value)))
                }
                Some(current) if current != value => {
                    findings.push(Finding::new(Kind::LabelDiffers, Some(compared), Some(current), Some(value)));
                }
                _ => {}
            }
        }
    }
    findings
}

pub(super) fn addresses(node: &Node, instance: &Instance) -> Vec<Finding> {
    // A cloud may know no address of an instance, as when no guest agent runs.
    if instance.ips.is_empty() || instance.desired.addresses.is_empty() || node.has_taint(UNINITIALIZED) {
        return Vec::new();
    }
    let of_type = |kind: &'static str| node.addresses.iter().filter(move |address| address.type_ == kind);
    let is_instances = |address| instance.ips.iter().any(|ip| is_ip(address, *ip));
    let differs = |kind, on_node: &str| {
        Finding::new(Kind::AddressDiffers, Some(kind), Some(on_node), Some(&join(&instance.ips, ",")))
    };
    let mut findings = Vec::new();
    if !of_type("InternalIP").any(is_instances) {
        findings.push(differs("InternalIP", &join(of_type("InternalIP").map(|address| &address.address), ",")));
    }
    if instance.external_ips_are_known {
        let gone = of_type("ExternalIP").filter(|address| !is_instances(address));
        findings.extend(gone.map(|address| differs("ExternalIP", &address.address)));
    }
    findings
}
