//! A VM's entry in the cluster's list and its config, as facts.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::{Map, Value};
use serde_with::{As, BoolFromInt, PickFirst, Same};

use crate::cloud::common::lenient::{Text, lenient_structs};
use crate::cloud::proxmox::is_type_name;
use crate::model::{Facts, InstanceState, Known, Mac, Nic, Resources, parse_uuid};

lenient_structs! {
    /// An entry of `/cluster/resources`. While its host sends no statistics, it has no name, size or `template`.
    pub struct Resource {
        pub vmid: u32,
        pub name: Text,
        pub status: Status,
        pub uptime: u64,
        r#type: Option<Kind>,
        node: Text,
        template: Flag,
        maxcpu: Option<f64>,
        maxmem: Option<u64>,
        tags: Text,
        pool: Text,
        lock: Text,
        hastate: Option<HaState>,
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Qemu,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Running,
    Stopped,
    #[default]
    #[serde(other)]
    Unknown,
}

/// What the HA manager wants of a VM.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum HaState {
    #[serde(alias = "disabled", alias = "ignored")]
    Stopped,
    #[serde(other)]
    Active,
}

/// The schema calls it a boolean, and the server writes 0 or 1.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
pub struct Flag(#[serde(with = "As::<PickFirst<(Same, BoolFromInt)>>")] pub bool);

/// What is kept of a VM's config. The rest holds passwords and keys.
#[derive(Clone, Deserialize)]
#[serde(try_from = "RawConfig")]
pub struct Config {
    /// A VM without one cannot be told from its successor under the same VM id, and is no instance.
    /// Nor is a template, so its UUID is left out.
    pub uuid: Option<String>,
    name: Text,
    sku: Option<String>,
    nics: Vec<Nic>,
}

#[derive(Deserialize)]
struct RawConfig {
    /// Every config has one.
    digest: Option<Text>,
    #[serde(default)]
    smbios1: Text,
    #[serde(default)]
    name: Text,
    template: Option<Flag>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

impl TryFrom<RawConfig> for Config {
    type Error = &'static str;

    fn try_from(raw: RawConfig) -> Result<Self, Self::Error> {
        raw.digest.ok_or("not a VM's config")?;
        let smbios = properties(raw.smbios1.get().unwrap_or_default());
        let sku = smbios.get("sku").and_then(|sku| match smbios.get("base64") {
            Some(&"1") => String::from_utf8(STANDARD.decode(sku).ok()?).ok(),
            _ => Some((*sku).to_owned()),
        });
        let numbered =
            |(key, value): (&String, &Value)| Some((key.strip_prefix("net")?.parse().ok()?, nic(value.as_str()?)));
        let nics: BTreeMap<u8, Nic> = raw.others.iter().filter_map(numbered).collect();
        Ok(Self {
            uuid: smbios.get("uuid").copied().and_then(parse_uuid).filter(|_| raw.template != Some(Flag(true))),
            name: raw.name,
            sku: sku.filter(|sku| is_type_name(sku)),
            nics: nics.into_values().collect(),
        })
    }
}

/// `key=value,…`
fn properties(text: &str) -> BTreeMap<&str, &str> {
    text.split(',').filter_map(|pair| pair.split_once('=')).collect()
}

/// The MAC's key is the card's model, as in `virtio=BC:24:11:00:00:01,bridge=vmbr0`.
fn nic(text: &str) -> Nic {
    let properties = properties(text);
    let network = properties.get("bridge").map(|bridge| (*bridge).to_owned());
    Nic { mac: properties.into_values().find_map(Mac::parse), network, addresses: Vec::new() }
}

impl Resource {
    /// Not a container, and not a template.
    pub fn is_vm(&self) -> bool {
        self.r#type == Some(Kind::Qemu) && !self.template.0
    }

    pub fn host(&self) -> &str {
        self.node.get().unwrap_or_default()
    }

    /// A VM counts as stopped only while nothing is about to start it, such as a migration or the HA manager.
    pub fn state(&self) -> InstanceState {
        match self.status {
            Status::Running => InstanceState::Running,
            Status::Stopped if self.lock.get().is_none() && self.hastate != Some(HaState::Active) => {
                InstanceState::Stopped
            }
            Status::Stopped | Status::Unknown => InstanceState::Other,
        }
    }

    pub fn provider_id(&self, region: &str) -> String {
        format!("proxmox://{region}/{}", self.vmid)
    }

    /// The addresses stay unknown: the config has at most those that cloud-init was told to set.
    pub fn facts(&self, region: &str, config: &Config) -> Option<Facts> {
        let vcpus = self.maxcpu.map(|count| count as u64).filter(|count| *count > 0);
        let memory_mib = self.maxmem.map(|bytes| bytes >> 20).filter(|size| *size > 0);
        let by_size = vcpus.zip(memory_mib).map(|(vcpus, mib)| format!("{vcpus}VCPU-{}GB", mib >> 10));
        let tags = self.tags.get().unwrap_or_default().split([';', ',', ' ']).filter(|tag| !tag.is_empty());
        let tags = tags.map(|tag| (tag.to_owned(), String::new())).chain(Some("pool".into()).zip(self.pool.owned()));
        Some(Facts {
            name: Known::text(self.name.get().or(config.name.get())),
            region: Known::Value(region.to_owned()),
            zone: self.node.known(),
            host_id: self.node.known(),
            instance_type: Known::text(config.sku.clone().or(by_size)),
            vmid: Known::Value(self.vmid.to_string()),
            other_provider_id: Known::Value(self.provider_id(region)),
            state: Known::Value(self.state()),
            resources: Known::or_unknown(Resources { vcpus, memory_mib, ..Resources::default() }.if_any()),
            macs: Known::Value(config.nics.iter().filter_map(|nic| nic.mac).collect()),
            nics: Known::Value(config.nics.clone()),
            tags: Known::Value(tags.collect()),
            ..Facts::with_id(config.uuid.clone()?)
        })
    }
}
