//! What one source knows about an instance.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_with::skip_serializing_none;

use super::Mac;

/// A source gives a field a value, says that it has none, or does not know.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Known<T> {
    #[default]
    Unknown,
    Nothing,
    Value(T),
}

impl<T> Known<T> {
    /// For a source whose silence proves nothing.
    pub fn or_unknown(value: Option<T>) -> Self {
        value.map_or(Self::Unknown, Self::Value)
    }

    /// For a source that would have the value if there were one.
    pub fn or_nothing(value: Option<T>) -> Self {
        value.map_or(Self::Nothing, Self::Value)
    }

    pub fn value(&self) -> Option<&T> {
        match self {
            Self::Value(value) => Some(value),
            _ => None,
        }
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Unknown)
    }
}

impl Known<String> {
    /// Blank text tells nothing.
    pub fn text(value: Option<impl Into<String>>) -> Self {
        Self::or_unknown(value.map(Into::into).filter(|text: &String| !text.trim().is_empty()))
    }
}

impl<T> Known<Vec<T>> {
    pub fn items(&self) -> &[T] {
        self.value().map_or(&[], Vec::as_slice)
    }
}

// On disk, an unknown field is left out and "has none" is null.
impl<T: Serialize> Serialize for Known<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.value().serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Known<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Option::deserialize(deserializer).map(Self::or_nothing)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum InstanceState {
    Running,
    Stopped,
    Other,
}

impl InstanceState {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Resources {
    pub vcpus: Option<u64>,
    #[serde(rename = "memoryMiB")]
    pub memory_mib: Option<u64>,
    #[serde(rename = "diskGB")]
    pub disk_gb: Option<u64>,
    #[serde(rename = "swapMiB")]
    pub swap_mib: Option<u64>,
    #[serde(rename = "rxtxFactor")]
    pub rxtx_factor: Option<f64>,
}

impl Resources {
    /// `None` if no amount is known.
    pub fn if_any(self) -> Option<Self> {
        (self != Self::default()).then_some(self)
    }
}

/// A network interface as the cloud sees it.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Nic {
    pub mac: Option<Mac>,
    pub network: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<IpAddr>,
}

/// Declares the fields once, with the name that each has in files.
macro_rules! facts {
    ($($(#[$doc:meta])* $field:ident as $key:literal ($fact:ident): $kind:ty,)*) => {
        /// Names a field of [`Facts`], or the node IPs, as the key of its source in an identity.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
        #[serde(rename_all = "camelCase")]
        #[strum(serialize_all = "kebab-case")]
        pub enum Fact {
            InstanceId,
            NodeIps,
            $($fact,)*
        }

        /// Part of the state and capture formats: a field may be added, but not renamed or retyped.
        #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct Facts {
            #[serde(rename = "instanceId", skip_serializing_if = "Option::is_none")]
            pub instance_id: Option<String>,
            $(
                $(#[$doc])*
                #[serde(rename = $key, skip_serializing_if = "Known::is_unknown")]
                pub $field: Known<$kind>,
            )*
        }

        impl Facts {
            /// Copies each field that only `other` knows, the id aside, and returns those.
            pub fn fill_from(&mut self, other: &Facts) -> Vec<Fact> {
                let mut filled = Vec::new();
                $(if self.$field.is_unknown() && !other.$field.is_unknown() {
                    self.$field = other.$field.clone();
                    filled.push(Fact::$fact);
                })*
                filled
            }

            /// Whether anything beyond the id is known.
            pub fn describe_instance(&self) -> bool {
                $(!self.$field.is_unknown())||*
            }
        }
    };
}

facts! {
    name as "name" (Name): String,
    hostname as "hostname" (Hostname): String,
    region as "region" (Region): String,
    zone as "zone" (Zone): String,
    instance_type as "instanceType" (InstanceType): String,
    /// The type that the metadata still gives, though the API gave another.
    outdated_type as "outdatedType" (OutdatedType): String,
    /// What the controller of an earlier release called the same type.
    former_type as "formerType" (FormerType): String,
    project_id as "projectId" (ProjectId): String,
    /// The number by which a cluster knows the VM. It is reused, so it is no id.
    vmid as "vmid" (Vmid): String,
    /// The provider ID that the cloud's own tools give the instance, where that does not hold its id.
    other_provider_id as "otherProviderId" (OtherProviderId): String,
    host_id as "hostId" (HostId): String,
    state as "state" (State): InstanceState,
    resources as "resources" (Resources): Resources,
    /// Addresses that the cloud gave to the instance's own NICs, the primary NIC's first.
    fixed_ips as "addresses" (Addresses): Vec<IpAddr>,
    /// Addresses that lead to the instance from outside.
    external_ips as "externalAddresses" (ExternalAddresses): Vec<IpAddr>,
    /// Whether those come from a metadata service, which names just one.
    only_first_external_ip as "onlyFirstExternalAddress" (OnlyFirstExternalAddress): bool,
    /// The Node's address of type `Hostname`.
    hostname_address as "hostnameAddress" (HostnameAddress): String,
    macs as "macs" (Macs): Vec<Mac>,
    /// Each NIC with its network's name. Only an API knows these.
    nics as "interfaces" (Interfaces): Vec<Nic>,
    /// The wanted keys of the instance's metadata. The others may be secret.
    metadata as "metadata" (Metadata): BTreeMap<String, String>,
    /// The wanted tags. One that has no value of its own has the value `true`.
    tags as "tags" (Tags): BTreeMap<String, String>,
}

impl Facts {
    pub fn with_id(id: String) -> Self {
        Self { instance_id: Some(id), ..Self::default() }
    }

    /// Sets the NICs, and the addresses and MACs that follow from them.
    pub fn set_nics(&mut self, nics: Vec<Nic>) {
        self.fixed_ips = Known::Value(nics.iter().flat_map(|nic| nic.addresses.iter().copied()).collect());
        self.macs = Known::Value(nics.iter().filter_map(|nic| nic.mac).collect());
        self.nics = Known::Value(nics);
    }

    /// The value of a metadata key, else of a tag.
    pub fn tag(&self, key: &str) -> Option<&String> {
        [&self.metadata, &self.tags].into_iter().find_map(|map| map.value()?.get(key))
    }

    /// Forgets all tags and metadata but `wanted`.
    pub fn keep_tags(&mut self, wanted: &[String]) {
        for map in [&mut self.metadata, &mut self.tags] {
            match map {
                _ if wanted.is_empty() => *map = Known::Unknown,
                Known::Value(entries) => entries.retain(|key, _| wanted.contains(key)),
                _ => {}
            }
        }
    }
}
