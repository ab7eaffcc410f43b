//! What shapes the result: the operator's choices, and each cloud's conventions.

use std::net::IpAddr;

use ipnet::IpNet;

use super::{AddressRules, ProviderIdFormat, labels};

/// How clouds differ, as data.
#[derive(Debug, Clone, Default)]
pub struct Conventions {
    pub cloud: &'static str,
    pub provider_id_format: &'static str,
    /// With no region configured, the zone serves as one.
    pub region_is_zone: bool,
    /// cloud-init asks the cloud on every boot, so its copy outranks the state.
    pub cloud_init_is_fresh: bool,
    /// The metadata can miss a change that the API knows, and the API may be asked. So each refresh asks it.
    pub metadata_misses_changes: bool,
    /// Which spelling of the instance type is in use, on a cloud that has several.
    pub type_spelling: Option<&'static str>,
    /// A Node annotation in which the cloud's other software expects the instance id.
    pub id_annotation: Option<&'static str>,
    pub addresses: AddressRules,
    /// The API only repeats the addresses that the guest reports, so a guest can claim any.
    pub addresses_come_from_guest: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum Family {
    #[strum(to_string = "ipv4")]
    V4,
    #[strum(to_string = "ipv6")]
    V6,
}

impl Family {
    pub fn of(ip: IpAddr) -> Self {
        if ip.is_ipv4() { Self::V4 } else { Self::V6 }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum IpFamily {
    /// One address, IPv4 first.
    #[default]
    Auto,
    /// One address of each, in this order.
    Each(Vec<Family>),
}

#[derive(Debug, Clone, PartialEq, Eq, strum::Display)]
pub enum NodeIpSource {
    #[strum(to_string = "{0}")]
    Cidr(IpNet),
    /// An interface, else a cloud network.
    #[strum(to_string = "{0}")]
    Name(String),
}

/// What reaches the kubelet and the Node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Publish {
    pub labels: bool,
    pub node_ip: bool,
    pub provider_id: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TagLabel {
    pub tag: String,
    pub label: String,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct NodeOptions {
    pub provider_id_format: Option<ProviderIdFormat>,
    pub labels: Vec<(String, String)>,
    pub tag_labels: Vec<TagLabel>,
    /// Whether `tag_labels` may have keys that a kubelet may not set.
    pub any_tag_label: bool,
    pub host_label: bool,
    pub host_label_key: Option<String>,
    pub beta_labels: bool,
    pub skip_labels: Vec<String>,
    pub node_ip_from: Vec<NodeIpSource>,
    pub exclude_addresses: Vec<IpNet>,
    pub ip_family: IpFamily,
}

impl NodeOptions {
    /// The label that `host-label` writes.
    pub fn host_key(&self) -> &str {
        self.host_label_key.as_deref().unwrap_or(labels::HOST_ID)
    }

    pub fn wanted_tags(&self) -> Vec<String> {
        self.tag_labels.iter().map(|wanted| wanted.tag.clone()).collect()
    }

    /// Whether the operator said which address the node IP must be.
    pub fn node_ip_is_explicit(&self) -> bool {
        !self.node_ip_from.is_empty() || self.ip_family != IpFamily::Auto
    }

    pub fn excludes(&self, ip: IpAddr) -> bool {
        self.exclude_addresses.iter().any(|net| net.contains(&ip))
    }
}
