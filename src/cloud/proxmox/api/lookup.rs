//! Finding one VM by its UUID, which a restored copy has too.

use super::cluster::{Age, Cluster, Guest, List, Survey};
use super::vm::Resource;
use super::{Clusters, Lists, ambiguous, everything, places};
use crate::cloud::Api;
use crate::host::lock;
use crate::model::text::excerpt;
use crate::model::{Vm, VmState};
use crate::net::ApiError;

/// A look-up with a locator reads this many new configs in search of a copy. Any more are left to the listing.
const MAX_READS_FOR_A_COPY: usize = 20;

impl Clusters {
    /// With no place to start from, every config must be known.
    pub(super) async fn find_anywhere(&self, id: &str) -> Result<Option<Vm>, ApiError> {
        let mut lists = self.lists(Age::Recent).await?;
        self.read_configs(&mut lists, &|_, _| true, everything).await?;
        let mut survey = self.survey(&lists, &|_, _| true, Some(id));
        let doubt = match only_guest(&mut survey, id)? {
            None => survey.unreadable.remove(&None).map(Err),
            Some(guest) => {
                let vm = confirm(&guest, id).await?;
                // It may be the copy of one that runs in a cluster that does not answer.
                let silent_cluster =
                    lists.iter().find_map(|list| list.as_ref().err()).filter(|_| vm.state == VmState::Off);
                Some(silent_cluster.cloned().map_or(Ok(vm), Err))
            }
        };
        doubt.transpose()
    }

    /// Starts from where the VM was last seen. Hosts and clusters on which it never was do not matter.
    pub(super) async fn find_from(&self, id: &str, cluster: &Cluster, vmid: u32) -> Result<Option<Vm>, ApiError> {
        let list = cluster.list(Age::Recent).await?;
        let found = read_place(cluster, &list, vmid, id).await.map_err(|error| cluster.own_failure(error))?;
        if found.as_ref().is_some_and(|vm| vm.state == VmState::Running) {
            return Ok(found);
        }
        // Pods are evicted on any other answer, and a restored copy may run under another VM id.
        let mut lists = self.lists(Age::Recent).await?;
        let is_reachable = |cluster: &Cluster, entry: &Resource| !cluster.client.hosts.is_down(entry.host());
        let if_few = |_, unread| if unread <= MAX_READS_FOR_A_COPY { unread } else { 0 };
        self.read_configs(&mut lists, &is_reachable, if_few).await?;
        let is_known_free =
            |other: &Cluster, entry: &Resource| found.is_none() && std::ptr::eq(other, cluster) && entry.vmid == vmid;
        match only_guest(&mut self.survey(&lists, &|other, entry| !is_known_free(other, entry), Some(id)), id)? {
            Some(elsewhere) if found.is_none() => confirm(&elsewhere, id).await.map(Some),
            _ => Ok(found),
        }
    }

    /// Whether the VM has this machine's UUID, and one of its MACs if both have any.
    fn is_this_machine(&self, guest: &Guest, id: &str) -> bool {
        let has_other_macs = || {
            let (local, facts) = (self.context.host.interfaces().unwrap_or_default(), guest.record(id, None).facts);
            !facts.macs.items().is_empty() && !local.uplinks().is_empty() && !local.belong_to(&facts)
        };
        guest.has_id(id) && !has_other_macs()
    }

    /// This machine where it was found before, in two requests. `None` if it is no longer there.
    pub(super) async fn find_self_again(&self, id: &str) -> Result<Option<Vm>, ApiError> {
        let Some((cluster, vmid)) = self.place(&lock(&self.own_place)) else { return Ok(None) };
        let list = cluster.list_without_quorum().await?;
        let Some(entry) = list.guests.get(&vmid).filter(|entry| entry.is_vm()) else { return Ok(None) };
        match cluster.read(&list, entry).await {
            Ok(guest) => Ok(self.is_this_machine(&guest, id).then(|| guest.record(id, None))),
            Err(error) => Err(cluster.client.check_quorum().await.err().unwrap_or(error)),
        }
    }

    /// This machine, among the VMs that are named like it, else among all.
    pub(super) async fn find_self(&self, id: &str) -> Result<Option<Vm>, ApiError> {
        let mut lists = self.lists(Age::New).await?;
        let hostname = self.context.host.hostname().unwrap_or_default();
        let is_namesake = |_: &Cluster, entry: &Resource| {
            entry.name.get().is_some_and(|name| first_label(name).eq_ignore_ascii_case(first_label(&hostname)))
        };
        self.read_configs(&mut lists, &is_namesake, everything).await?;
        let namesakes = self.survey(&lists, &is_namesake, Some(id));
        if namesakes.guests.values().flatten().any(|guest| self.is_this_machine(guest, id)) {
            return self.choose_self(namesakes, id);
        }
        let mut lists: Lists = lists.clone();
        self.read_configs(&mut lists, &|_, _| true, everything).await?;
        self.choose_self(self.survey(&lists, &|_, _| true, Some(id)), id)
    }

    fn choose_self(&self, Survey { guests, mut unreadable }: Survey, id: &str) -> Result<Option<Vm>, ApiError> {
        let (ours, copies): (Vec<_>, Vec<_>) =
            guests.into_values().flatten().partition(|guest| self.is_this_machine(guest, id));
        let rights = self.advice_for_missing_machine();
        match (&ours[..], unreadable.pop_last()) {
            ([_, _, ..], _) => Err(ambiguous(id, &ours)),
            ([guest], failure) if failure.is_none() || guest.entry.status() != "stopped" => {
                let vm = guest.record(id, None);
                lock(&self.own_place).clone_from(&vm.locator);
                Ok(Some(vm))
            }
            (_, Some((_, error))) => Err(error),
            _ if copies.is_empty() => Ok(None),
            _ => Err(ApiError::Rejected(format!(
                "{} has this machine's UUID but none of its MACs, as a restored copy would; {rights}",
                places(&copies)
            ))),
        }
    }
}

/// Fails if there are several, or if the UUID was last seen where nothing can be read now.
fn only_guest<'a>(survey: &mut Survey<'a>, id: &str) -> Result<Option<Guest<'a>>, ApiError> {
    let mut guests = survey.guests.remove(id).unwrap_or_default();
    if guests.len() > 1 {
        return Err(ambiguous(id, &guests));
    }
    survey.unreadable.remove(&Some(id.to_owned())).map_or(Ok(guests.pop()), Err)
}

/// What its host says now of a VM that is remembered.
async fn confirm(Guest { cluster, list, entry, .. }: &Guest<'_>, id: &str) -> Result<Vm, ApiError> {
    let found = read_place(cluster, list, entry.vmid, id).await.map_err(|error| cluster.own_failure(error))?;
    found.ok_or_else(|| ApiError::partial(format!("VM {} was replaced while it was read", entry.vmid)))
}

/// The VM with this VM id, as its host has it now. `None` only if the VM id is free, or is another guest's.
async fn read_place(cluster: &Cluster, list: &List, vmid: u32, id: &str) -> Result<Option<Vm>, ApiError> {
    let client = &cluster.client;
    let read = match list.guests.get(&vmid) {
        Some(entry) if entry.is_vm() => cluster.read(list, entry).await,
        Some(entry) if entry.is_container_or_template() => return Ok(None),
        _ => Err(client.hidden(vmid)),
    };
    let guest = match read {
        Ok(guest) => guest,
        // A missing VM gives 500, as any fault does. If the token's right came from a pool, it gives 403.
        Err(error @ (ApiError::Forbidden(_) | ApiError::Server { status: 500, .. })) => {
            if !client.is_free(vmid).await? {
                return Err(error);
            }
            cluster.forget(vmid);
            return Ok(None);
        }
        Err(error) => return Err(error),
    };
    if guest.has_id(id) {
        Ok(Some(guest.record(id, Some(&client.with_live_status(guest.entry).await?))))
    } else if guest.config.uuid.is_some() || guest.config.is_template {
        Ok(None)
    } else {
        Err(ApiError::BadReply(format!(
            "VM {vmid} in {} no longer has a UUID; if it is still this machine, run qm set {vmid} --smbios1 uuid={id}",
            excerpt(&client.region)
        )))
    }
}

fn first_label(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}
