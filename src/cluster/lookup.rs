//! Finds a Node's instance: by its provider ID, else by its `systemUUID`, and never by name.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use crate::cloud::Wanted;
use crate::inventory::Connection;
use crate::kube::{Desired, Node};
use crate::model::{Facts, Failure, InstanceState, Known, VmState, parse_uuid, swap_byte_order};

#[derive(Debug, Clone)]
pub enum Answer {
    Present(Rc<Instance>),
    Deleted,
    Recoverable,
    Unseen,
    Unknown(Failure),
    /// Nothing ties the Node to this cloud.
    Foreign,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Power {
    NotOff,
    Off,
    OffWithNoTask,
}

#[derive(Debug)]
pub struct Instance {
    pub state: InstanceState,
    pub power: Power,
    pub desired: Desired,
    /// Of any kind.
    pub ips: Vec<IpAddr>,
    pub external_ips_are_known: bool,
    /// The form of its provider ID that does not hold its id, if the cloud has one.
    pub other_provider_id: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Lookup {
    pub id: Option<String>,
    pub by_provider_id: bool,
    pub answer: Answer,
    /// The instance that the Node's `systemUUID` names, where its provider ID names another.
    pub other_machine: Option<String>,
}

impl Lookup {
    fn new(id: Option<String>, by_provider_id: bool, answer: Answer) -> Self {
        Self { id, by_provider_id, answer, other_machine: None }
    }

    /// A restored copy has the UUID of the Node's VM, but another number.
    fn with_number_checked(mut self, inventory: &Connection, node: &Node) -> Self {
        let differs = |instance: &Instance| instance.other_provider_id.as_ref() != Some(&node.provider_id);
        if (inventory.cloud().is_other_provider_id)(&node.provider_id) && self.instance().is_some_and(differs) {
            self.other_machine = self.instance().and_then(|instance| instance.other_provider_id.clone());
        }
        self
    }

    pub fn instance(&self) -> Option<&Instance> {
        if let Answer::Present(instance) = &self.answer { Some(instance) } else { None }
    }

    pub fn is_running(&self) -> bool {
        self.instance().is_some_and(|instance| instance.state == InstanceState::Running)
    }
}

/// The ids that a Node may have.
struct Ids {
    by_provider_id: Option<String>,
    /// In both byte orders, since firmware differs. Empty where they agree with the provider ID.
    by_machine: Vec<String>,
}

impl Ids {
    fn of(node: &Node, inventory: &Connection) -> Self {
        let cloud = inventory.cloud();
        let uuids = parse_uuid(&node.system_uuid).into_iter().flat_map(|uuid| [uuid.clone(), swap_byte_order(&uuid)]);
        let mut by_machine: Vec<String> = uuids.filter_map(|uuid| (cloud.parse_id)(&uuid)).collect();
        by_machine.dedup();
        // A VM's number is reused, so a provider ID that holds only that says no more than which cloud it is.
        let by_number = by_machine.first().filter(|_| (inventory.cloud().is_other_provider_id)(&node.provider_id));
        let by_provider_id = (cloud.parse_provider_id)(&node.provider_id).or_else(|| by_number.cloned());
        if by_provider_id.as_ref().is_some_and(|id| by_machine.contains(id)) {
            by_machine.clear();
        }
        Self { by_provider_id, by_machine }
    }
}

/// The instances of some Nodes, as one listing had them.
pub struct Listing {
    instances: BTreeMap<String, Rc<Instance>>,
}

impl Listing {
    pub fn ids<'a>(inventory: &Connection, nodes: impl Iterator<Item = &'a Node>) -> BTreeSet<String> {
        nodes
            .map(|node| Ids::of(node, inventory))
            .flat_map(|ids| ids.by_machine.into_iter().chain(ids.by_provider_id))
            .collect()
    }

    pub async fn fetch(inventory: &Connection, ids: &BTreeSet<String>, on_read: impl Fn()) -> Result<Self, Failure> {
        let keep = |facts: &mut Facts| {
            on_read();
            facts.instance_id.as_ref().is_some_and(|id| ids.contains(id))
        };
        let power = |facts: &Facts| {
            if facts.state == Known::Value(InstanceState::Stopped) { Power::Off } else { Power::NotOff }
        };
        let listed = inventory.query().all(None, keep).await?;
        let instances = listed.filter_map(|facts| instance(inventory, power(&facts), facts));
        let instances = instances.map(|instance| (instance.desired.instance_id.clone(), instance)).collect();
        Ok(Self { instances })
    }

    /// `None` if the Node's instance is not listed, which proves nothing, or is neither running nor stopped: only
    /// a look-up tells whether such a one is off.
    pub fn find(&self, inventory: &Connection, node: &Node) -> Option<Lookup> {
        let Ids { by_provider_id, by_machine } = Ids::of(node, inventory);
        let machine = by_machine.into_iter().find(|id| self.instances.contains_key(id));
        let (is_named, (id, other_machine)) =
            (by_provider_id.is_some(), by_provider_id.map_or((machine.clone(), None), |id| (Some(id), machine)));
        let instance = self.instances.get(id.as_ref()?).filter(|instance| instance.state != InstanceState::Other)?;
        let lookup = Lookup { other_machine, ..Lookup::new(id, is_named, Answer::Present(instance.clone())) };
        Some(lookup.with_number_checked(inventory, node))
    }
}

/// Asks the cloud about this Node alone. Each question may take up to `limit`.
pub async fn look_up(inventory: &Connection, node: &Node, limit: Duration) -> Lookup {
    let Ids { by_provider_id, by_machine } = Ids::of(node, inventory);
    let machine = async {
        for id in by_machine {
            match ask(inventory, &id, None, limit).await {
                Answer::Unseen => {}
                answer => return Lookup::new(Some(id), false, answer),
            }
        }
        Lookup::new(None, false, Answer::Foreign)
    };
    let Some(id) = by_provider_id else { return machine.await };
    let answer = ask(inventory, &id, Some(&node.provider_id), limit).await;
    let mut lookup = Lookup::new(Some(id), true, answer);
    // A new VM may have taken over the Node of an old one.
    if !lookup.is_running() && !matches!(lookup.answer, Answer::Unknown(_)) {
        match machine.await {
            Lookup { answer: Answer::Present(_), id, .. } => lookup.other_machine = id,
            Lookup { answer: unknown @ Answer::Unknown(_), .. } => lookup.answer = unknown,
            _ => {}
        }
    }
    lookup.with_number_checked(inventory, node)
}

async fn ask(inventory: &Connection, id: &str, provider_id: Option<&str>, limit: Duration) -> Answer {
    let wanted = Wanted { provider_id: provider_id.map(str::to_owned), ..Wanted::id(id) };
    let found = tokio::time::timeout(limit, inventory.query().get(&wanted)).await;
    let vm = match found.unwrap_or_else(|_| Err(inventory.silence())) {
        Ok(Some(vm)) => vm,
        Ok(None) => return Answer::Unseen,
        Err(error) => return Answer::Unknown(error.into()),
    };
    let power = match vm.state {
        VmState::Deleted => return Answer::Deleted,
        VmState::Restorable => return Answer::Recoverable,
        VmState::Off => Power::OffWithNoTask,
        VmState::OffWithTask => Power::Off,
        VmState::Running | VmState::Other => Power::NotOff,
    };
    let no_id = || Answer::Unknown(Failure::Fatal(format!("the cloud's answer for {id} has no id")));
    instance(inventory, power, vm.facts).map_or_else(no_id, Answer::Present)
}

fn instance(inventory: &Connection, power: Power, facts: Facts) -> Option<Rc<Instance>> {
    let ips = [facts.fixed_ips.items(), facts.external_ips.items()].concat();
    let external_ips_are_known = !facts.external_ips.is_unknown();
    let other_provider_id = facts.other_provider_id.value().cloned();
    let identity = inventory.identity(facts);
    let state =
        if power == Power::NotOff { identity.state.unwrap_or(InstanceState::Other) } else { InstanceState::Stopped };
    let mut desired = Desired::of(&identity, inventory.cloud(), inventory.conventions(), inventory.settings())?;
    // An instance that is being built, or whose cell is down, may get its zone yet.
    desired.zone_pending = identity.zone.is_none() && state != InstanceState::Running;
    Some(Rc::new(Instance { state, power, desired, ips, external_ips_are_known, other_provider_id }))
}
