//! The single values that `get` prints and `require` demands.

use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    Cloud,
    InstanceId,
    ProviderId,
    Name,
    Hostname,
    NodeName,
    Region,
    Zone,
    InstanceType,
    HostId,
    ProjectId,
    NodeIp,
    InternalIp,
    ExternalIp,
}

impl Field {
    pub const ALL: [Self; 14] = [
        Self::Cloud,
        Self::InstanceId,
        Self::ProviderId,
        Self::Name,
        Self::Hostname,
        Self::NodeName,
        Self::Region,
        Self::Zone,
        Self::InstanceType,
        Self::HostId,
        Self::ProjectId,
        Self::NodeIp,
        Self::InternalIp,
        Self::ExternalIp,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cloud => "cloud",
            Self::InstanceId => "instance-id",
            Self::ProviderId => "provider-id",
            Self::Name => "name",
            Self::Hostname => "hostname",
            Self::NodeName => "node-name",
            Self::Region => "region",
            Self::Zone => "zone",
            Self::InstanceType => "instance-type",
            Self::HostId => "host-id",
            Self::ProjectId => "project-id",
            Self::NodeIp => "node-ip",
            Self::InternalIp => "internal-ip",
            Self::ExternalIp => "external-ip",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|field| field.name() == name)
    }

    /// The key in `Identity::sources` that tells where the value came from.
    pub fn source_key(self) -> Option<&'static str> {
        Some(match self {
            Self::Cloud => return None,
            Self::InstanceId | Self::ProviderId => "instanceId",
            Self::Name | Self::NodeName => "name",
            Self::Hostname => "hostname",
            Self::Region => "region",
            Self::Zone => "zone",
            Self::InstanceType => "instanceType",
            Self::HostId => "hostId",
            Self::ProjectId => "projectId",
            Self::NodeIp => "nodeIps",
            Self::InternalIp => "addresses",
            Self::ExternalIp => "externalAddresses",
        })
    }

    /// Whether a setting of the same name can supply the value.
    pub fn has_override(self) -> bool {
        matches!(self, Self::InstanceId | Self::Region | Self::Zone | Self::InstanceType)
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
