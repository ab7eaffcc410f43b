//! Finding VMs by UUID in several clusters, any of which may be down.

mod client;
mod cluster;
mod vm;

use std::collections::BTreeMap;
use std::sync::Mutex;

use async_trait::async_trait;
use futures_util::future::{join, join_all, try_join_all};

use super::config;
use crate::cloud::{Api, CloudContext, Page, Wanted};
use crate::config::ConfigError;
use crate::host::lock;
use crate::model::text::{self, excerpt};
use crate::model::{self, Facts, InstanceState, Known, Locator, VmState};
use crate::net::ApiError;
use client::Client;
use cluster::{Cluster, Listing, Vm};
use vm::{Resource, Status};

/// Each cluster's list, in their order.
type Lists = [Result<Vec<Resource>, ApiError>];

pub fn connect(context: &CloudContext) -> Result<Option<Box<dyn Api>>, ConfigError> {
    let clusters = config::clusters(context)?.into_iter().map(|config| Cluster::new(Client::new(context, config)));
    let api = Clusters { clusters: clusters.collect(), context: context.clone(), own_place: Mutex::default() };
    Ok((!api.clusters.is_empty()).then(|| Box::new(api) as Box<dyn Api>))
}

struct Clusters {
    clusters: Vec<Cluster>,
    context: CloudContext,
    /// The region and the VM id at which this machine was found.
    own_place: Mutex<Option<(String, u32)>>,
}

impl Clusters {
    async fn lists(&self) -> Vec<Result<Vec<Resource>, ApiError>> {
        if let [only] = &self.clusters[..] {
            return vec![only.list().await];
        }
        join_all(self.clusters.iter().map(Cluster::list_promptly)).await
    }

    async fn listing(&self, lists: &Lists, wanted: impl Fn(&Cluster, &Resource) -> bool + Sync) -> Listing<'_> {
        let wanted = &wanted;
        let each = self.clusters.iter().zip(lists);
        let each = each.map(|(cluster, list)| cluster.listing(list, move |entry| wanted(cluster, entry)));
        join_all(each).await.into_iter().fold(Listing::default(), Listing::join)
    }

    /// Any VM. What is said of it must hold even if it has a copy where nothing can be read.
    async fn find(&self, id: &str) -> Result<Option<Facts>, ApiError> {
        let Listing { mut vms, failure, unreadable } = self.listing(&self.lists().await, |_, _| true).await;
        vms.retain(|vm| vm.id() == id);
        let vm = match (&vms[..], failure) {
            ([_, _, ..], _) => return Err(ambiguous(id, &vms)),
            ([], None) => return Ok(None),
            ([vm], None) => vm,
            ([vm], Some(_)) if vm.entry.status == Status::Running && !unreadable.contains(id) => vm,
            (_, Some(failure)) => return Err(failure),
        };
        let mut facts = vm.facts.clone();
        // Pods are evicted on this answer, so it does not rest on the list alone.
        if vm.entry.state() == InstanceState::Stopped {
            let (again, status) = join(vm.cluster.read(&vm.entry), vm.cluster.client.live_status(&vm.entry)).await;
            if again?.is_none_or(|again| again.id() != id) {
                return Err(ApiError::partial(format!("VM {} was replaced while it was read", vm.entry.vmid)));
            }
            facts.state = Known::Value(match status? {
                Status::Running => InstanceState::Running,
                Status::Stopped => InstanceState::Stopped,
                Status::Unknown => InstanceState::Other,
            });
        }
        Ok(Some(facts))
    }

    /// Whether the VM has this machine's UUID, and one of its MACs if both have any.
    fn is_this_machine(&self, vm: &Vm, id: &str) -> bool {
        let has_other_macs = || {
            let local = self.context.host.interfaces().unwrap_or_default();
            !vm.facts.macs.items().is_empty() && !local.uplinks().is_empty() && !local.belong_to(&vm.facts)
        };
        vm.id() == id && !has_other_macs()
    }

    /// This machine where it was found before, in two requests. `None` if it is no longer there.
    async fn find_self_again(&self, id: &str) -> Result<Option<Facts>, ApiError> {
        let Some((region, vmid)) = lock(&self.own_place).clone() else { return Ok(None) };
        let Some(cluster) = self.clusters.iter().find(|each| each.client.region == region) else { return Ok(None) };
        let Some(entry) = cluster.client.vms().await?.into_iter().find(|vm| vm.vmid == vmid) else { return Ok(None) };
        match cluster.read(&entry).await {
            Ok(vm) => Ok(vm.filter(|vm| self.is_this_machine(vm, id)).map(|vm| vm.facts)),
            Err(failure) => Err(cluster.client.check_quorum().await.err().unwrap_or(failure)),
        }
    }

    /// This machine, among the VMs that are named like it, else among all.
    async fn find_self(&self, id: &str) -> Result<Facts, ApiError> {
        let lists = self.lists().await;
        let hostname = self.context.host.hostname().unwrap_or_default();
        let is_namesake = |_: &Cluster, entry: &Resource| {
            entry.name.get().is_some_and(|name| first_label(name).eq_ignore_ascii_case(first_label(&hostname)))
        };
        let mut listing = self.listing(&lists, is_namesake).await;
        if !listing.vms.iter().any(|vm| self.is_this_machine(vm, id)) {
            listing = self.listing(&lists, |_, _| true).await;
        }
        listing.vms.retain(|vm| vm.id() == id);
        let (ours, copies): (Vec<_>, Vec<_>) = listing.vms.into_iter().partition(|vm| self.is_this_machine(vm, id));
        let rights = "check that the token has the right VM.Audit on this VM, and that its cluster is in the config";
        match (&ours[..], listing.failure) {
            ([_, _, ..], _) => Err(ambiguous(id, &ours)),
            ([vm], failure) if failure.is_none() || vm.entry.status != Status::Stopped => {
                *lock(&self.own_place) = Some((vm.cluster.client.region.clone(), vm.entry.vmid));
                Ok(vm.facts.clone())
            }
            (_, Some(failure)) => Err(failure),
            _ if copies.is_empty() => Err(ApiError::Rejected(format!("it lists no VM with the UUID {id}; {rights}"))),
            _ => Err(ApiError::Rejected(format!(
                "{} has this machine's UUID but none of its MACs, as a restored copy would; {rights}",
                places(&copies)
            ))),
        }
    }
}

#[async_trait]
impl Api for Clusters {
    async fn this_machine(&self, id: &str) -> Result<Option<model::Vm>, ApiError> {
        match self.find_self_again(id).await? {
            None => self.find_self(id).await.map(record).map(Some),
            found => Ok(found.map(record)),
        }
    }

    /// A VM counts as stopped only once its host has confirmed that, and with no lock.
    async fn get(&self, Wanted { id, .. }: &Wanted) -> Result<Option<model::Vm>, ApiError> {
        let found = self.find(id).await?;
        if found.is_none() {
            try_join_all(self.clusters.iter().map(|cluster| cluster.check_not_hidden(id))).await?;
        }
        Ok(found.map(record))
    }

    /// Only for a VM whose VM id we know, since without that a hidden VM cannot be told from a deleted one.
    fn credential_scope(&self, locator: &Locator) -> Option<String> {
        let accounts = || text::join(self.clusters.iter().map(|cluster| cluster.client.account()), " ");
        locator.contains_key("vmid").then(accounts)
    }

    /// There is only one page. A `name` may also be a provider ID with a VM id.
    async fn page(&self, name: Option<&str>, _: Option<&str>) -> Result<Page, ApiError> {
        let is_named = |cluster: &Cluster, entry: &Resource, name: &str| {
            entry.name.get().is_none_or(|own| own.eq_ignore_ascii_case(name))
                || entry.provider_id(&cluster.client.region) == name
        };
        let wanted = |cluster: &Cluster, entry: &Resource| name.is_none_or(|name| is_named(cluster, entry, name));
        let Listing { vms, failure, unreadable } = self.listing(&self.lists().await, wanted).await;
        let is_match = |vm: &Vm| {
            let names = [vm.facts.name.value(), vm.facts.other_provider_id.value()];
            name.is_none_or(|name| names.into_iter().flatten().any(|own| own.eq_ignore_ascii_case(name)))
        };
        match failure {
            Some(failure) if !vms.iter().any(is_match) => return Err(failure),
            Some(failure) => tracing::warn!("the list of VMs is not complete: {failure}"),
            None => {}
        }
        let mut by_id: BTreeMap<String, Vec<Vm>> = BTreeMap::new();
        for vm in vms.into_iter().filter(|vm| !unreadable.contains(vm.id())) {
            by_id.entry(vm.id().to_owned()).or_default().push(vm);
        }
        let mut instances = Vec::new();
        for (id, mut vms) in by_id {
            match vms.len() {
                1 => instances.extend(vms.pop().map(|vm| record(vm.facts))),
                _ if name.is_some() => return Err(ambiguous(&id, &vms)),
                _ => tracing::warn!("left out of the list: {}", ambiguous(&id, &vms)),
            }
        }
        Ok(Page { vms: instances, ..Page::default() })
    }
}

fn record(facts: Facts) -> model::Vm {
    let (state, status) = match facts.state.value() {
        Some(InstanceState::Running) => (VmState::Running, "running"),
        Some(InstanceState::Stopped) => (VmState::Off, "stopped"),
        _ => (VmState::Other, "unknown"),
    };
    let locator = facts.vmid.value().map(|vmid| ("vmid".to_owned(), vmid.clone())).into_iter().collect();
    model::Vm { locator, ..model::Vm::new(facts, state, status) }
}

fn first_label(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

fn places(vms: &[Vm]) -> String {
    text::join(vms.iter().map(|vm| format!("VM {} in {}", vm.entry.vmid, excerpt(&vm.cluster.client.region))), " and ")
}

fn ambiguous(id: &str, vms: &[Vm]) -> ApiError {
    let remedy = "give the copy a new one with qm set VMID --smbios1 uuid=UUID";
    ApiError::Rejected(format!("{} share the UUID {id}, as after a restore; {remedy}", places(vms)))
}
