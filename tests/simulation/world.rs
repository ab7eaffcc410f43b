//! The model: what is true of each machine, and what the cloud's API and the API server make of that.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Taint;
use nodemeta::cloud::Page;
use nodemeta::cloud::openstack::CLOUD;
use nodemeta::model::labels::ZONE;
use nodemeta::model::{AddressType, Facts, Known, NodeAddress, Vm, VmState};
use nodemeta::net::ApiError;
use nodemeta::node::{Answer, Desired, Instance, Node, OUT_OF_SERVICE, Ready, UNINITIALIZED};

use crate::history::{Fault, Power};

/// Milliseconds since the history began.
pub type Time = u64;
pub const SECOND: Time = 1000;
/// The time of day at which it began, in seconds since 1970.
pub const EPOCH: i64 = 1_800_000_000;
const PAGE_SIZE: usize = 4;

pub struct World {
    pub has_proof: bool,
    pub machines: Vec<Machine>,
    /// Each with its start and its end.
    pub faults: Vec<(Fault, Time, Time)>,
    pub page_size: usize,
    version: u64,
}

pub struct Machine {
    pub id: String,
    pub name: String,
    /// Each state with the time at which it began.
    pub powers: Vec<(Power, Time)>,
    pub zone: u32,
    pub has_copy: bool,
    /// Since when its kubelet has reported, or been silent.
    pub reports: (bool, Time),
    pub node: Option<Arc<Node>>,
}

impl Machine {
    pub fn power(&self) -> Power {
        self.power_at(Time::MAX)
    }

    fn power_at(&self, time: Time) -> Power {
        self.powers.iter().rev().find(|(_, since)| *since <= time).unwrap_or(&self.powers[0]).0
    }

    /// In seconds since 1970. A kubelet renews its Lease every 10 s.
    pub fn lease(&self, now: Time) -> i64 {
        let (reports, since) = self.reports;
        EPOCH + (if reports { now - (now - since) % (10 * SECOND) } else { since } / SECOND) as i64
    }

    pub fn zone(&self) -> String {
        format!("zone-{}", self.zone)
    }
}

pub fn index_of(id_or_name: &str) -> Option<usize> {
    let is_swapped = id_or_name.starts_with("01");
    id_or_name.rsplit('-').next()?.parse().ok().filter(|_| !is_swapped)
}

pub fn taint(key: &str) -> Taint {
    Taint { key: key.into(), effect: "NoSchedule".into(), ..Taint::default() }
}

impl World {
    pub fn new(has_proof: bool) -> Self {
        Self { has_proof, machines: Vec::new(), faults: Vec::new(), page_size: PAGE_SIZE, version: 0 }
    }

    pub fn add_machine(&mut self, now: Time) -> usize {
        let index = self.machines.len();
        self.machines.push(Machine {
            id: format!("00000001-0000-4000-8000-{index:012}"),
            name: format!("node-{index}"),
            powers: vec![(Power::Running, now)],
            zone: 0,
            has_copy: false,
            reports: (true, now),
            node: None,
        });
        index
    }

    /// As a kubelet with `--cloud-provider=external` does.
    pub fn register(&mut self, index: usize, created: i64) {
        let machine = &mut self.machines[index];
        let mut node = Node { system_uuid: machine.id.clone(), created, ..Node::default() };
        (node.metadata.name, node.metadata.uid) = (machine.name.clone(), self.version.to_string());
        node.metadata.labels.extend((index == 0).then(|| ("node-role.kubernetes.io/control-plane".into(), "".into())));
        node.taints.push(taint(UNINITIALIZED));
        machine.node = Some(Arc::new(node));
        self.change(index, |_| ());
    }

    /// Makes a new version of the Node, if there is one.
    pub fn change(&mut self, index: usize, change: impl FnOnce(&mut Node)) {
        self.version += 1;
        if let Some(node) = self.machines[index].node.as_mut().map(Arc::make_mut) {
            change(node);
            node.metadata.resource_version = self.version.to_string();
        }
    }

    pub fn has(&self, fault: Fault, now: Time) -> bool {
        self.had(fault, now, now)
    }

    pub fn had(&self, fault: Fault, from: Time, to: Time) -> bool {
        self.faults.iter().any(|(other, start, end)| *other == fault && *start <= to && from < *end)
    }

    pub fn can_report(&self, index: usize, now: Time) -> bool {
        let machine = &self.machines[index];
        (machine.power() == Power::Running || machine.has_copy) && !self.has(Fault::CutOff(index), now)
    }

    /// What the Node's condition should be now. The network plugin tolerates no `NoExecute` taint.
    pub fn readiness(&self, index: usize, now: Time) -> Option<Ready> {
        let machine = &self.machines[index];
        match (machine.reports, machine.node.as_ref()?) {
            ((true, _), node) if node.has_taint(OUT_OF_SERVICE) || node.is_joining() => Some(Ready::False),
            ((true, _), _) => Some(Ready::True),
            ((false, since), _) => (now >= since + 50 * SECOND).then_some(Ready::Unknown),
        }
    }

    fn refuse(&self, now: Time) -> Result<(), ApiError> {
        if self.has(Fault::CloudDown, now) {
            return Err(ApiError::Server { message: "503".into(), status: 503, retry_after: None });
        }
        if self.has(Fault::LoginRefused, now) { Err(ApiError::Unauthorized("401".into())) } else { Ok(()) }
    }

    /// `as_of` is earlier than `now` where the cloud lags.
    fn visible_vm(&self, index: usize, now: Time, as_of: Time) -> Option<Vm> {
        let machine = self.machines.get(index)?;
        let (state, status) = match machine.power_at(as_of) {
            _ if self.has(Fault::Hidden(index), now) || self.has(Fault::RightsLost, now) => return None,
            Power::Running => (VmState::Running, "ACTIVE"),
            Power::Paused => (VmState::Other, "PAUSED"),
            Power::Starting => (VmState::OffWithTask, "SHUTOFF"),
            Power::Stopped => (VmState::Off, "SHUTOFF"),
            Power::Restorable => (VmState::Restorable, "SOFT_DELETED"),
            Power::Deleted if self.has_proof => (VmState::Deleted, "DELETED"),
            Power::Deleted => return None,
        };
        Some(Vm::new(Facts { zone: Known::Value(machine.zone()), ..Facts::with_id(machine.id.clone()) }, state, status))
    }

    pub fn get(&self, id: &str, now: Time, as_of: Time) -> Result<Answer, ApiError> {
        self.refuse(now)?;
        let index = index_of(id).unwrap_or(usize::MAX);
        if self.has(Fault::LookupsFail(index), now) {
            return Err(ApiError::Server { message: "500".into(), status: 500, retry_after: None });
        }
        Ok(match self.visible_vm(index, now, as_of).filter(|_| !self.has(Fault::MissedById(index), now)) {
            Some(vm) => Answer::Found(self.describe(vm).into()),
            None => Answer::Missing { seen_by: self.seen_by() },
        })
    }

    pub fn page(&self, cursor: Option<&str>, now: Time, as_of: Time) -> Result<Page, ApiError> {
        self.refuse(now)?;
        if self.has(Fault::ListForbidden, now) {
            return Err(ApiError::Forbidden("403".into()));
        }
        let start = cursor.map_or(0, |cursor| cursor.parse().unwrap());
        let listed = (start..self.machines.len()).filter(|index| !self.has(Fault::Unlisted(*index), now));
        let vms: Vec<_> = listed
            .filter_map(|index| self.visible_vm(index, now, as_of))
            .filter(Vm::exists)
            .take(self.page_size)
            .collect();
        let next = vms.get(self.page_size - 1).map(|last| (index_of(last.id()).unwrap() + 1).to_string());
        Ok(Page { vms, skipped: Vec::new(), next })
    }

    fn seen_by(&self) -> Option<String> {
        (!self.has_proof).then(|| "these credentials".into())
    }

    pub fn describe(&self, vm: Vm) -> Instance {
        let zone = vm.facts.zone.value().cloned();
        let desired = Desired {
            provider_id: Some(format!("openstack:///{}", vm.id())),
            labels: zone.iter().map(|zone| (ZONE.into(), zone.clone())).collect(),
            addresses: vec![NodeAddress { kind: AddressType::InternalIp, address: "192.0.2.1".into() }],
            ..Desired::bare(vm.id().into(), CLOUD.parse_provider_id)
        };
        Instance {
            state: vm.state,
            status: vm.status,
            start_command: None,
            desired,
            ips: vec![[192, 0, 2, 1].into()],
            external_ips_are_known: true,
            addresses_come_from_guest: false,
            configured_ips: Vec::new(),
            other_provider_id: None,
            name: None,
            hostname: None,
            region: None,
            project: None,
            zone,
            host: None,
            locator: vm.locator,
            seen_by: self.seen_by(),
        }
    }
}
