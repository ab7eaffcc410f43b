//! The result: everything that is said about an instance.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde::Serialize;

use super::text::join;
use super::{AddressType, Fact, Field, InstanceState, Nic, NodeAddress, Resources, SourceName, Warning};

/// How far each label may be acted on, where a Node already has one.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct LabelCertainty {
    /// From a snapshot or the saved state: it may fill a gap, but never replace a value.
    pub fill_only: BTreeSet<String>,
    /// Still wanted, but its value is not known now.
    pub undecided: BTreeSet<String>,
    /// What an earlier release made of the same name, where that differs. Volumes may select on it, so it stays.
    pub former_values: BTreeMap<String, String>,
}

/// Serialises as `show -o json` and `identity.json`.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    pub schema_version: u32,
    pub cloud: &'static str,
    pub instance_id: Option<String>,
    pub provider_id: Option<String>,
    pub name: Option<String>,
    pub hostname: Option<String>,
    pub node_name: Option<String>,
    pub region: Option<String>,
    pub zone: Option<String>,
    pub instance_type: Option<String>,
    pub project_id: Option<String>,
    pub vmid: Option<String>,
    pub host_id: Option<String>,
    pub state: Option<InstanceState>,
    pub resources: Option<Resources>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<NodeAddress>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub node_ips: Vec<IpAddr>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub interfaces: Vec<Nic>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tags: BTreeMap<String, String>,
    pub labels: BTreeMap<String, String>,
    pub sources: BTreeMap<Fact, SourceName>,
    pub warnings: Vec<Warning>,
    #[serde(skip)]
    pub label_certainty: LabelCertainty,
    /// The addresses that are external only because their network has the default name `public`. A kubelet's
    /// `--node-ip` among them is the InternalIP.
    #[serde(skip)]
    pub external_by_default: Vec<IpAddr>,
    /// Whether the cloud config's rules or `node-ip-from` chose the first InternalIP, rather than the cloud's order.
    #[serde(skip)]
    pub addresses_ordered_by_rule: bool,
}

impl Identity {
    /// One raw value. Lists are joined with commas.
    pub fn get(&self, field: Field) -> Option<String> {
        let list = |joined: String| Some(joined).filter(|joined| !joined.is_empty());
        let of_kind = |kind| list(join(self.addresses.iter().filter(|a| a.kind == kind).map(|a| &a.address), ","));
        match field {
            Field::Cloud => Some(self.cloud.to_owned()),
            Field::InstanceId => self.instance_id.clone(),
            Field::ProviderId => self.provider_id.clone(),
            Field::Name => self.name.clone(),
            Field::Hostname => self.hostname.clone(),
            Field::NodeName => self.node_name.clone(),
            Field::Region => self.region.clone(),
            Field::Zone => self.zone.clone(),
            Field::InstanceType => self.instance_type.clone(),
            Field::HostId => self.host_id.clone(),
            Field::ProjectId => self.project_id.clone(),
            Field::Vmid => self.vmid.clone(),
            Field::NodeIp => list(join(&self.node_ips, ",")),
            Field::InternalIp => of_kind(AddressType::InternalIp),
            Field::ExternalIp => of_kind(AddressType::ExternalIp),
        }
    }

    pub fn source_of(&self, field: Field) -> Option<SourceName> {
        self.sources.get(&field.source_key()?).copied()
    }
}
