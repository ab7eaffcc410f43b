//! The single values that `get` prints and `require` demands.

use super::Fact;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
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
    Vmid,
    NodeIp,
    InternalIp,
    ExternalIp,
}

impl Field {
    pub const ALL: [Self; 15] = [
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
        Self::Vmid,
        Self::NodeIp,
        Self::InternalIp,
        Self::ExternalIp,
    ];

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|field| field.name() == name)
    }

    /// The key in `Identity::sources` that tells where the value came from.
    pub fn source_key(self) -> Option<Fact> {
        Some(match self {
            Self::Cloud => return None,
            Self::InstanceId | Self::ProviderId => Fact::InstanceId,
            Self::Name | Self::NodeName => Fact::Name,
            Self::Hostname => Fact::Hostname,
            Self::Region => Fact::Region,
            Self::Zone => Fact::Zone,
            Self::InstanceType => Fact::InstanceType,
            Self::HostId => Fact::HostId,
            Self::ProjectId => Fact::ProjectId,
            Self::Vmid => Fact::Vmid,
            Self::NodeIp => Fact::NodeIps,
            Self::InternalIp => Fact::Addresses,
            Self::ExternalIp => Fact::ExternalAddresses,
        })
    }

    /// Whether a setting of the same name can supply the value.
    pub fn has_override(self) -> bool {
        matches!(self, Self::InstanceId | Self::Region | Self::Zone | Self::InstanceType)
    }
}
