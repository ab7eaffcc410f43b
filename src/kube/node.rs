//! The few fields of a Node that we read. The rest is skipped while parsing.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::model::AddressType;

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct Node {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: NodeStatus,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct Spec {
    #[serde(rename = "providerID")]
    pub provider_id: String,
    /// Kept whole, because removing one means sending the others back.
    pub taints: Vec<serde_json::Value>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeStatus {
    pub addresses: Vec<Address>,
    pub node_info: NodeInfo,
}

/// The server stores any text in either field.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(default)]
pub struct Address {
    #[serde(rename = "type")]
    pub kind: String,
    pub address: String,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct NodeInfo {
    #[serde(rename = "systemUUID")]
    pub system_uuid: String,
}

impl Address {
    pub(super) fn new(kind: AddressType, address: String) -> Self {
        let kind = match kind {
            AddressType::InternalIp => "InternalIP",
            AddressType::ExternalIp => "ExternalIP",
            AddressType::Hostname => "Hostname",
        };
        Self { kind: kind.to_owned(), address }
    }

    pub(super) fn is_hostname(&self) -> bool {
        self.kind == "Hostname"
    }

    pub(super) fn is(&self, ip: IpAddr) -> bool {
        self.address.parse() == Ok(ip)
    }
}

impl Node {
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.get(key).map(String::as_str)
    }

    /// Whether this is an earlier state of `other`. Versions that are not numbers have no order.
    pub(super) fn precedes(&self, other: &Node) -> bool {
        let version = |node: &Node| node.metadata.resource_version.parse::<u128>().ok();
        self.metadata.uid == other.metadata.uid && version(self).zip(version(other)).is_some_and(|(a, b)| a < b)
    }
}
