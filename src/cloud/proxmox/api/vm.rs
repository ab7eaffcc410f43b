//! A VM's entry in the cluster's list and its config, as our record of it.

use std::collections::BTreeMap;
use std::net::IpAddr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use serde::Deserialize;
use serde_json::{Map, Value};
use serde_with::{As, BoolFromInt, PickFirst, Same};

use crate::cloud::common::lenient::{Text, lenient_structs};
use crate::cloud::proxmox::is_type_name;
use crate::model::text::excerpt;
use crate::model::{Facts, Known, Locator, Mac, Nic, Resources, Vm, VmState, parse_uuid};

lenient_structs! {
    /// An entry of `/cluster/resources`. While its host sends no statistics, it has no name, size or `template`.
    pub struct Resource {
        pub vmid: u32,
        pub name: Text,
        status: Text,
        pub uptime: u64,
        r#type: Option<Kind>,
        node: Text,
        template: Flag,
        maxcpu: Option<f64>,
        maxmem: Option<u64>,
        tags: Text,
        pool: Text,
        lock: Text,
        hastate: Text,
    }

    /// What a VM's host says of it. A paused VM's `status` is `running`.
    pub struct LiveStatus { status: Text, qmpstatus: Text, lock: Text }

    /// `nodes` is as in `pve1:2,pve2`, with priorities.
    pub struct HaGroup { group: Text, nodes: Text }
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Qemu,
    Lxc,
}

/// What a cluster's zones are.
pub enum Zones {
    Hosts,
    HaGroups(Vec<HaGroup>),
    Unknown,
}

impl Zones {
    /// Of several groups, Proxmox's cloud controller takes the first by name.
    fn of(&self, host: &Text) -> Known<String> {
        let has_host = |group: &&HaGroup| {
            group.nodes.get().unwrap_or_default().split(',').any(|member| member.split(':').next() == host.get())
        };
        match self {
            Self::Hosts => host.known(),
            Self::HaGroups(groups) => {
                Known::or_nothing(groups.iter().filter(has_host).filter_map(|group| group.group.owned()).min())
            }
            Self::Unknown => Known::Unknown,
        }
    }
}

/// A VM's locator. Its host is left out, since that changes and the list tells it.
pub struct Place<'a> {
    pub region: &'a str,
    pub vmid: u32,
}

impl<'a> Place<'a> {
    pub fn of(locator: &'a Locator) -> Option<Self> {
        Some(Self { region: locator.get("region")?, vmid: locator.get("vmid")?.parse().ok()? })
    }

    fn locator(&self) -> Locator {
        [("region".to_owned(), self.region.to_owned()), ("vmid".to_owned(), self.vmid.to_string())].into()
    }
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
    pub is_template: bool,
    name: Text,
    sku: Option<String>,
    nics: Vec<Nic>,
    static_ips: Vec<IpAddr>,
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
            Some(flag) if ["1", "on", "yes", "true"].iter().any(|word| flag.eq_ignore_ascii_case(word)) => {
                String::from_utf8(STANDARD_NO_PAD.decode(sku.trim_end_matches('=')).ok()?).ok()
            }
            _ => Some((*sku).to_owned()),
        });
        let numbered =
            |(key, value): (&String, &Value)| Some((key.strip_prefix("net")?.parse().ok()?, nic(value.as_str()?)));
        let nics: BTreeMap<u8, Nic> = raw.others.iter().filter_map(numbered).collect();
        let ip_configs = raw.others.iter().filter(|(key, _)| key.starts_with("ipconfig"));
        let static_ips = ip_configs.filter_map(|(_, value)| value.as_str()).flat_map(static_ips).collect();
        let is_template = raw.template == Some(Flag(true));
        Ok(Self {
            is_template,
            uuid: smbios.get("uuid").copied().and_then(parse_uuid).filter(|_| !is_template),
            name: raw.name,
            sku: sku.filter(|sku| is_type_name(sku)),
            nics: nics.into_values().collect(),
            static_ips,
        })
    }
}

/// `key=value,…`
fn properties(text: &str) -> BTreeMap<&str, &str> {
    text.split(',').filter_map(|pair| pair.split_once('=')).collect()
}

/// From `ip=192.0.2.5/24,gw=192.0.2.1,ip6=auto`.
fn static_ips(text: &str) -> Vec<IpAddr> {
    let properties = properties(text);
    ["ip", "ip6"].into_iter().filter_map(|key| properties.get(key)?.split('/').next()?.parse().ok()).collect()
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

    pub fn is_container_or_template(&self) -> bool {
        self.r#type == Some(Kind::Lxc) || self.template.0
    }

    pub fn host(&self) -> &str {
        self.node.get().unwrap_or_default()
    }

    pub fn status(&self) -> &str {
        self.status.get().unwrap_or("unknown")
    }

    pub fn with(&self, live: LiveStatus) -> Self {
        let or = |first: Text, second: Text| if first.get().is_some() { first } else { second };
        Self { status: or(live.qmpstatus, live.status), lock: or(live.lock, self.lock.clone()), ..self.clone() }
    }

    pub fn record(&self, id: &str, region: &str, config: &Config, zones: &Zones) -> Vm {
        let (vmid, lock, ha) = (self.vmid, self.lock.get(), self.hastate.get());
        let call = |verb: &str| {
            let path = format!("/nodes/{}/qemu/{vmid}/status/{verb}", self.host());
            Some(format!("pvesh create {}", shlex::try_quote(&path).ok()?))
        };
        let set_ha = |state: &str| format!("ha-manager set vm:{vmid} --state {state}");
        // A VM is off only while nothing is about to start it, such as a migration or the HA manager.
        let (state, start_command) = match (self.status(), lock, ha) {
            ("running", ..) => (VmState::Running, None),
            ("stopped", None, None | Some("stopped" | "disabled" | "ignored")) => (VmState::Off, call("start")),
            // The HA manager has given up, and takes no order but to disable the VM.
            ("stopped", None, Some("error")) => {
                (VmState::Off, Some(format!("{} && {}", set_ha("disabled"), set_ha("started"))))
            }
            ("stopped", Some("suspended"), _) => (VmState::Other, call("start")),
            ("paused" | "suspended" | "io-error", ..) => (VmState::Other, call("resume")),
            _ => (VmState::Other, None),
        };
        let status = match (self.status(), lock, ha) {
            ("stopped", Some(lock), _) => format!("stopped (lock: {lock})"),
            ("stopped", None, Some(ha)) => format!("stopped (HA: {ha})"),
            (status, ..) => status.to_owned(),
        };
        let facts = Facts { zone: zones.of(&self.node), ..self.facts(id, region, config) };
        Vm {
            locator: Place { region, vmid }.locator(),
            start_command,
            configured_ips: config.static_ips.clone(),
            ..Vm::new(facts, state, excerpt(&status))
        }
    }

    pub fn provider_id(&self, region: &str) -> String {
        format!("proxmox://{region}/{}", self.vmid)
    }

    /// The addresses stay unknown: the config has at most those that cloud-init was told to set.
    fn facts(&self, id: &str, region: &str, config: &Config) -> Facts {
        let vcpus = self.maxcpu.map(|count| count as u64).filter(|count| *count > 0);
        let memory_mib = self.maxmem.map(|bytes| bytes >> 20).filter(|size| *size > 0);
        let by_size = vcpus.zip(memory_mib).map(|(vcpus, mib)| format!("{vcpus}VCPU-{}GB", mib >> 10));
        let tags = self.tags.get().unwrap_or_default().split([';', ',', ' ']).filter(|tag| !tag.is_empty());
        let tags = tags.map(|tag| (tag.to_owned(), String::new())).chain(Some("pool".into()).zip(self.pool.owned()));
        Facts {
            name: Known::text(self.name.get().or(config.name.get())),
            region: Known::Value(region.to_owned()),
            host_id: self.node.known(),
            instance_type: Known::text(config.sku.clone().or(by_size)),
            vmid: Known::Value(self.vmid.to_string()),
            other_provider_id: Known::Value(self.provider_id(region)),
            resources: Known::or_unknown(Resources { vcpus, memory_mib, ..Resources::default() }.if_any()),
            macs: Known::Value(config.nics.iter().filter_map(|nic| nic.mac).collect()),
            nics: Known::Value(config.nics.clone()),
            tags: Known::Value(tags.collect()),
            ..Facts::with_id(id.to_owned())
        }
    }
}
