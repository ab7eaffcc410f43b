//! What the property collector answers: VMs, their tasks, and the hosts, pools and folders above them.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use percent_encoding::percent_decode_str;
use roxmltree::Node;

use super::xml::{Reference, child, child_text, children, subtype, text_of};
use crate::model::{Mac, Nic, is_routable, parse_uuid};
use property::*;

pub const VM: &str = "VirtualMachine";
pub const TASK: &str = "Task";
pub const DATACENTER: &str = "Datacenter";

pub mod property {
    pub const NAME: &str = "name";
    pub const PARENT: &str = "parent";
    pub const POOL: &str = "resourcePool";
    pub const TASKS: &str = "recentTask";
    pub const NICS: &str = "guest.net";
    pub const HOSTNAME: &str = "guest.hostName";
    pub const UUID: &str = "summary.config.uuid";
    pub const TEMPLATE: &str = "summary.config.template";
    pub const CPUS: &str = "summary.config.numCpu";
    pub const MEMORY: &str = "summary.config.memorySizeMB";
    pub const GUEST_ID: &str = "summary.config.guestId";
    pub const POWER: &str = "runtime.powerState";
    pub const CONNECTION: &str = "runtime.connectionState";
    pub const HOST: &str = "runtime.host";
    pub const FAILOVER: &str = "runtime.vmFailoverInProgress";
    pub const TASK_STATE: &str = "info.state";
}

/// vCenter allows fewer levels of folders and pools, and a loop must end.
const DEEPEST: usize = 64;

#[derive(Debug, Clone, PartialEq)]
pub struct Record {
    pub reference: Reference,
    /// A VM whose files cannot be read has none.
    pub uuid: Option<String>,
    pub name: Option<String>,
    pub hostname: Option<String>,
    pub is_template: bool,
    pub cpus: Option<u64>,
    pub memory_mib: Option<u64>,
    pub guest_id: String,
    pub power: String,
    pub connection: String,
    pub is_failing_over: bool,
    pub tasks: Vec<Reference>,
    pub host: Option<Reference>,
    pub pool: Option<Reference>,
    pub folder: Option<Reference>,
    pub nics: Vec<Nic>,
}

#[derive(Debug)]
pub struct Entity {
    pub name: String,
    parent: Option<Reference>,
}

#[derive(Debug, Default)]
pub struct Objects {
    pub vms: BTreeMap<Reference, Box<Record>>,
    pub entities: BTreeMap<Reference, Entity>,
    /// Whether each has finished.
    pub tasks: BTreeMap<Reference, bool>,
    /// Each object of which a property was withheld, with the type of the fault.
    pub withheld: BTreeMap<Reference, String>,
}

/// An object and those above it, the nearest first.
pub struct Ancestry<'a> {
    pub steps: Vec<(&'a Reference, &'a Entity)>,
    /// False if one of them could not be read.
    pub reaches_root: bool,
}

impl Ancestry<'_> {
    /// Whether the first is the one that the config calls `wanted`: by name, by path, or as in `Datacenter:datacenter-3`.
    pub fn is_called(&self, wanted: &str) -> bool {
        let Some((first, _)) = self.steps.first() else { return false };
        let path = wanted.trim_matches('/').rsplit('/');
        wanted.split_once(':') == Some((&first.kind, &first.id))
            || path.zip(&self.steps).all(|(name, (_, step))| name == step.name)
    }
}

impl Objects {
    /// Adds an `objects` element. `None` if it names no object.
    pub fn add(&mut self, object: Node) -> Option<()> {
        let reference = Reference::read(child(object, "obj")?)?;
        if let Some(missing) = child(object, "missingSet") {
            let fault = child(missing, "fault").and_then(|fault| subtype(child(fault, "fault")?));
            self.withheld.insert(reference, fault.unwrap_or("a fault").chars().take(64).collect());
            return Some(());
        }
        let properties = Properties::of(object);
        if reference.kind == VM {
            self.vms.insert(reference.clone(), properties.into_record(reference).into());
        } else if reference.kind != TASK {
            let name = properties.name().unwrap_or_default();
            self.entities.insert(reference, Entity { name, parent: properties.reference(PARENT) });
        } else {
            self.tasks.insert(reference, matches!(properties.text(TASK_STATE), Some("success" | "error")));
        }
        Some(())
    }

    pub fn count(&self) -> usize {
        self.vms.len() + self.entities.len() + self.tasks.len() + self.withheld.len()
    }

    pub fn ancestry(&self, first: Option<&Reference>) -> Ancestry<'_> {
        let (mut steps, mut next) = (Vec::new(), first);
        while let Some((reference, entity)) = next.and_then(|next| self.entities.get_key_value(next))
            && steps.len() < DEEPEST
        {
            steps.push((reference, entity));
            next = entity.parent.as_ref();
        }
        Ancestry { steps, reaches_root: next.is_none() }
    }
}

struct Properties<'a>(BTreeMap<&'a str, Node<'a, 'a>>);

impl<'a> Properties<'a> {
    fn of(object: Node<'a, 'a>) -> Self {
        let pair = |property| Some((child_text(property, "name")?, child(property, "val")?));
        Self(children(object, "propSet").filter_map(pair).collect())
    }

    fn text(&self, path: &str) -> Option<&'a str> {
        text_of(*self.0.get(path)?)
    }

    /// vCenter writes a name's `%`, `/` and `\` as in a URL.
    fn name(&self) -> Option<String> {
        self.text(NAME).map(|name| percent_decode_str(name).decode_utf8_lossy().into_owned())
    }

    fn reference(&self, path: &str) -> Option<Reference> {
        Reference::read(*self.0.get(path)?)
    }

    fn items(&self, path: &str) -> impl Iterator<Item = Node<'a, 'a>> {
        self.0.get(path).into_iter().flat_map(Node::children).filter(Node::is_element)
    }

    fn into_record(self, reference: Reference) -> Record {
        let word = |path| self.text(path).unwrap_or("unknown").to_owned();
        let amount = |path| self.text(path)?.parse().ok().filter(|amount| *amount > 0);
        let mut nics = Vec::from_iter(self.items(NICS).filter_map(virtual_nic));
        nics.shrink_to_fit();
        Record {
            reference,
            uuid: self.text(UUID).and_then(parse_uuid),
            name: self.name(),
            hostname: self.text(HOSTNAME).map(str::to_owned),
            is_template: self.text(TEMPLATE) == Some("true"),
            cpus: amount(CPUS),
            memory_mib: amount(MEMORY),
            guest_id: word(GUEST_ID),
            power: word(POWER),
            connection: word(CONNECTION),
            is_failing_over: self.text(FAILOVER) == Some("true"),
            tasks: self.items(TASKS).filter_map(Reference::read).collect(),
            host: self.reference(HOST),
            pool: self.reference(POOL),
            folder: self.reference(PARENT),
            nics,
        }
    }
}

/// `None` for a bridge or a tunnel that the guest made.
fn virtual_nic(nic: Node) -> Option<Nic> {
    child_text(nic, "deviceConfigId")?.parse::<u32>().ok()?;
    let passing = passing_addresses(nic);
    let mut seen = BTreeSet::new();
    let reported = children(nic, "ipAddress").filter_map(|address| text_of(address)?.parse().ok());
    Some(Nic {
        mac: child_text(nic, "macAddress").and_then(Mac::parse),
        network: child_text(nic, "network").map(str::to_owned),
        addresses: reported.filter(|ip| is_routable(*ip) && !passing.contains(ip) && seen.insert(*ip)).collect(),
    })
}

/// Those that are not the VM's to keep: deprecated or unusable ones, and a lone IPv4 host address beside a subnet's,
/// as kube-vip adds it.
fn passing_addresses(nic: Node) -> BTreeSet<IpAddr> {
    let entries = || child(nic, "ipConfig").into_iter().flat_map(|config| children(config, "ipAddress"));
    let address = |entry| child_text(entry, "ipAddress")?.parse::<IpAddr>().ok();
    let is_ipv4 = |entry: &Node| child_text(*entry, "ipAddress").is_some_and(|text| text.contains('.'));
    let is_host_only = |entry: &Node| child_text(*entry, "prefixLength") == Some("32");
    let has_subnet = entries().any(|entry| is_ipv4(&entry) && !is_host_only(&entry));
    let is_passing = |entry: &Node| {
        (has_subnet && is_ipv4(entry) && is_host_only(entry))
            || child_text(*entry, "state").is_some_and(|state| !matches!(state, "preferred" | "unknown"))
    };
    entries().filter(is_passing).filter_map(address).collect()
}
