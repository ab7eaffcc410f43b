//! The parts of an engine's documents that are read, in API v4 and v3. A list is wrapped in an object.

use serde::Deserialize;
use serde_with::{As, DisplayFromStr, PickFirst, Same};

use crate::cloud::common::lenient::{Addresses, List, Records, Text, lenient_structs};

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Vms {
    Listed { vm: Records<Machine> },
    Empty(Empty),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Empty {}

lenient_structs! {
    /// A collection is `None` unless its link was followed.
    pub struct Machine {
        pub id: Text,
        pub name: Text,
        pub fqdn: Text,
        pub status: Option<VersionedStatus>,
        pub memory: Option<Number>,
        pub cpu: Cpu,
        pub host: Link,
        pub cluster: Link,
        pub instance_type: Option<Link>,
        pub guest_info: Box<Device>,
        pub nics: Option<Nics>,
        pub reported_devices: Option<Devices>,
        pub tags: Option<Tags>,
    }

    pub struct Cpu { pub topology: Topology }

    pub struct Topology { pub sockets: Option<Number>, pub cores: Option<Number>, pub threads: Option<Number> }

    /// A link to a cluster, a type or the like. Once followed, it has a name and links of its own.
    pub struct Link {
        pub id: Text,
        pub name: Text,
        pub data_center: Option<Box<Link>>,
        pub network: Option<Box<Link>>,
    }

    pub struct Tags { pub tag: List<Link> }

    pub struct Nics { pub nic: List<VmNic> }

    pub struct VmNic {
        pub mac: MacAddress,
        pub vnic_profile: Link,
        /// Only before 4.4.
        pub reported_devices: Devices,
    }

    pub struct Devices { pub reported_device: List<Device> }

    /// What the guest agent reports: one interface, or in v3 the whole guest.
    pub struct Device { pub mac: MacAddress, pub ips: Ips, pub fqdn: Text }

    pub struct Ips { pub ip: List<Ip> }

    pub struct Ip { pub address: Addresses }

    pub struct MacAddress { pub address: Text }
}

#[derive(Clone, Deserialize)]
#[serde(untagged)]
pub enum VersionedStatus {
    V3 { state: Text },
    V4(Text),
}

/// The engine writes most numbers as strings.
#[derive(Clone, Copy, Deserialize)]
pub struct Number(#[serde(with = "As::<PickFirst<(Same, DisplayFromStr)>>")] pub u64);
