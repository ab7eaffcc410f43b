//! The few fields of a Node that we read. Thousands of them are held at once, so the rest is dropped.

use std::collections::BTreeMap;
use std::net::IpAddr;

use k8s_openapi::api::core::v1::{self, NodeAddress, Taint};

use crate::model::AddressType;

pub const PAUSED: &str = "nodemeta/paused";
/// What the controller waits for, in words.
pub const STATUS: &str = "nodemeta/status";
pub const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";
pub const SHUTDOWN: &str = "node.cloudprovider.kubernetes.io/shutdown";
pub const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub metadata: Metadata,
    pub provider_id: String,
    pub taints: Vec<Taint>,
    pub addresses: Vec<NodeAddress>,
    pub system_uuid: String,
    pub ready: Ready,
    /// In seconds since 1970.
    pub created: i64,
    /// A finalizer holds it.
    pub is_being_deleted: bool,
    /// By the API server's record of who wrote which field.
    pub agent_writes_addresses: bool,
}

/// The `Ready` condition. A Node without one is not ready.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::IntoStaticStr)]
pub enum Ready {
    True,
    #[default]
    False,
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metadata {
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

pub(super) fn is_internal(address: &NodeAddress) -> bool {
    address.type_ == "InternalIP"
}

impl From<v1::Node> for Node {
    fn from(node: v1::Node) -> Self {
        let (metadata, spec, status) = (node.metadata, node.spec.unwrap_or_default(), node.status.unwrap_or_default());
        let ready = status.conditions.iter().flatten().find(|condition| condition.type_ == "Ready");
        let mut writers = metadata.managed_fields.iter().flatten();
        Self {
            ready: match ready.map(|condition| condition.status.as_str()) {
                Some("True") => Ready::True,
                Some("Unknown") => Ready::Unknown,
                _ => Ready::False,
            },
            created: metadata.creation_timestamp.map_or(i64::MAX, |time| time.0.as_second()),
            is_being_deleted: metadata.deletion_timestamp.is_some(),
            agent_writes_addresses: writers
                .any(|it| it.manager.as_deref() == Some("nodemeta") && it.subresource.is_some()),
            metadata: Metadata {
                name: metadata.name.unwrap_or_default(),
                uid: metadata.uid.unwrap_or_default(),
                resource_version: metadata.resource_version.unwrap_or_default(),
                labels: metadata.labels.unwrap_or_default(),
                annotations: metadata.annotations.unwrap_or_default(),
            },
            provider_id: spec.provider_id.unwrap_or_default(),
            taints: spec.taints.unwrap_or_default(),
            addresses: status.addresses.unwrap_or_default(),
            system_uuid: status.node_info.unwrap_or_default().system_uuid,
        }
    }
}

impl Node {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.get(key).map(String::as_str)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.get(key).map(String::as_str)
    }

    pub fn is_paused(&self) -> bool {
        self.annotation(PAUSED).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// Why no write may be made, in the words that begin a log line.
    pub(super) fn why_not_to_write(&self, is_dry_run: bool) -> Option<String> {
        match is_dry_run {
            true => Some("dry run".into()),
            false => self.is_paused().then(|| format!("paused by {PAUSED}")),
        }
    }

    pub fn has_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|taint| taint.key == key)
    }

    /// Of any type.
    pub(super) fn ips(&self) -> impl Iterator<Item = IpAddr> {
        self.addresses.iter().flat_map(|address| address.address.parse()).map(|ip: IpAddr| ip.to_canonical())
    }

    /// The first of each family, in their order.
    pub fn first_internal_ips(&self) -> Vec<IpAddr> {
        let internal = self.addresses.iter().filter(|address| is_internal(address));
        let mut ips = internal.flat_map(|address| address.address.parse::<IpAddr>());
        let Some(first) = ips.next() else { return Vec::new() };
        [first].into_iter().chain(ips.find(|ip| ip.is_ipv4() != first.is_ipv4())).collect()
    }

    /// Whether it waits to be initialised.
    pub fn is_joining(&self) -> bool {
        self.has_taint(UNINITIALIZED)
    }

    /// A watch replays what led up to our own patch, and that must not be acted on. Versions that are not numbers
    /// have no order.
    pub(super) fn is_no_newer_than(&self, known: &Node) -> bool {
        let version = |node: &Node| node.metadata.resource_version.parse::<u128>().ok();
        self.metadata.uid == known.metadata.uid && version(self).zip(version(known)).is_some_and(|(a, b)| a <= b)
    }
}

pub(super) fn address(kind: AddressType, address: String) -> NodeAddress {
    let kind = match kind {
        AddressType::InternalIp => "InternalIP",
        AddressType::ExternalIp => "ExternalIP",
        AddressType::Hostname => "Hostname",
    };
    NodeAddress { type_: kind.to_owned(), address }
}

pub(super) fn is_ip(address: &NodeAddress, ip: IpAddr) -> bool {
    address.address.parse() == Ok(ip)
}
