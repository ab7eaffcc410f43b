//! Finding VMs by UUID in several vCenters, any of which may be down.

mod endpoint;
mod instance_type;
mod listing;
mod objects;
mod query;
mod session;
mod tags;
mod twins;
mod vcenter;
mod vm;
mod xml;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;
use tokio::time::timeout;

use super::addresses::NodeRules;
use super::config;
use crate::cloud::{Api, CloudContext, Page, Wanted};
use crate::config::ConfigError;
use crate::host::{Host, lock};
use crate::model::text::{excerpt, join};
use crate::model::{Locator, Vm};
use crate::net::ApiError;
use listing::{Batch, Waiting};
use objects::{Objects, Record, VM};
use twins::Candidate;
use vcenter::{Found, VCenter};
use vm::Describer;
use xml::Reference;
pub use xml::can_carry;

/// The keys of a locator.
const SERVER: &str = "vcenter";
const SERVER_UUID: &str = "vcenterUuid";
const NUMBER: &str = "vm";

/// How long one of several vCenters may hold up the search in the others.
const LONGEST_SEARCH: Duration = Duration::from_secs(8);

pub fn connect(context: &CloudContext) -> Result<Option<Box<dyn Api>>, ConfigError> {
    let vcenters = Vec::from_iter(config::vcenters(context)?.into_iter().map(|config| VCenter::new(context, config)));
    if vcenters.is_empty() {
        return Ok(None);
    }
    Ok(Some(Box::new(VCenters {
        vcenters,
        describer: Describer { categories: config::categories(context)?, rules: NodeRules::read(&context.config)? },
        wants_tags: !context.settings.node.wanted_tags().is_empty(),
        host: context.host.clone(),
        own_locator: Mutex::default(),
        waiting: Mutex::default(),
    })))
}

struct VCenters {
    vcenters: Vec<VCenter>,
    describer: Describer,
    wants_tags: bool,
    host: Arc<Host>,
    /// Where this machine was found.
    own_locator: Mutex<Locator>,
    waiting: Mutex<Waiting>,
}

/// Each vCenter's answer, and why the others gave none.
type Answers<'a> = (Vec<(&'a VCenter, Found)>, Vec<ApiError>);

impl VCenters {
    fn recorded(&self, locator: &Locator) -> Option<(&VCenter, Reference)> {
        let vcenter = self.vcenters.iter().find(|each| locator.get(SERVER) == Some(&each.endpoint.name))?;
        Some((vcenter, Reference::new(VM, locator.get(NUMBER)?)))
    }

    /// Asks the recorded vCenter first, and no other if the VM runs there.
    async fn search(&self, wanted: &Wanted) -> Result<Answers<'_>, ApiError> {
        let mut first = None;
        if let Some((vcenter, vm)) = self.recorded(&wanted.locator) {
            let found = vcenter.find(&wanted.id, Some(&vm)).await.map_err(|error| self.of_one_vcenter(error))?;
            if found.objects.vms.get(&vm).is_some_and(|vm| vm.runs() && vm.has_uuid(&wanted.id)) {
                return Ok((vec![(vcenter, found)], Vec::new()));
            }
            first = Some((vcenter, found));
        }
        let is_asked = |vcenter: &VCenter| first.as_ref().is_some_and(|(asked, _)| std::ptr::eq(*asked, vcenter));
        let others = Vec::from_iter(self.vcenters.iter().filter(|vcenter| !is_asked(vcenter)));
        let results = join_all(others.iter().map(|vcenter| self.find_promptly(vcenter, &wanted.id))).await;
        let (mut answers, failures) = self.sort_out(others, results)?;
        answers.extend(first);
        Ok((answers, failures))
    }

    async fn find_promptly(&self, vcenter: &VCenter, uuid: &str) -> Result<Found, ApiError> {
        if self.vcenters.len() == 1 {
            return vcenter.find(uuid, None).await;
        }
        let silent = |_| Err(ApiError::timeout(format!("{} gave no answer in time", vcenter.endpoint.place)));
        timeout(LONGEST_SEARCH, vcenter.find(uuid, None)).await.unwrap_or_else(silent)
    }

    fn of_one_vcenter(&self, error: ApiError) -> ApiError {
        if self.vcenters.len() == 1 { error } else { error.into_partial() }
    }

    /// Fails if every vCenter has. Else a failure costs only the VMs that may be there.
    fn sort_out<'a>(
        &self,
        asked: Vec<&'a VCenter>,
        results: Vec<Result<Found, ApiError>>,
    ) -> Result<Answers<'a>, ApiError> {
        let (mut answers, mut failures) = (Vec::new(), Vec::new());
        for (vcenter, result) in asked.into_iter().zip(results) {
            match result {
                Ok(found) => answers.push((vcenter, found)),
                Err(failure) => failures.push(failure),
            }
        }
        if failures.len() == self.vcenters.len() {
            return Err(failures.swap_remove(0));
        }
        Ok((answers, failures.into_iter().map(ApiError::into_partial).collect()))
    }

    /// Why a search that found nothing does not show that the recorded VM is gone.
    fn doubt_about_absence(&self, wanted: &Wanted, answers: &[(&VCenter, Found)]) -> Option<ApiError> {
        let number = excerpt(wanted.locator.get(NUMBER)?);
        let server = excerpt(wanted.locator.get(SERVER).map_or("", String::as_str));
        let cause = match answers.iter().find(|(vcenter, _)| wanted.locator.get(SERVER) == Some(&vcenter.endpoint.name))
        {
            None => "that is not in the cloud config",
            Some((_, found)) if wanted.locator.get(SERVER_UUID) != Some(&found.vcenter_uuid) => {
                "another vCenter now has that address"
            }
            Some((_, found)) if !found.recorded_is_gone => "that VM now has another UUID",
            Some(_) => return None,
        };
        Some(ApiError::Rejected(format!(
            "no VM has the UUID {}. It was {number} of vCenter {server}, but {cause}; if the VM is gone, delete its Node",
            wanted.id
        )))
    }

    async fn describe(
        &self,
        vcenter: &VCenter,
        vcenter_uuid: &str,
        records: &[Record],
        around: &Objects,
    ) -> Result<Vec<Vm>, ApiError> {
        let categories = self.describer.categories.as_ref();
        let needs_tags = !records.is_empty() && (self.wants_tags || categories.is_some());
        let tags = if needs_tags { Some(vcenter.tags(records, around, categories).await?) } else { None };
        let describe = |record: &Record| {
            let place =
                [(SERVER, &*vcenter.endpoint.name), (SERVER_UUID, vcenter_uuid), (NUMBER, &record.reference.id)];
            let locator = place.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
            Some(Vm { locator, ..self.describer.describe(record.uuid.clone()?, record.clone(), around, tags.as_ref()) })
        };
        Ok(records.iter().filter_map(describe).collect())
    }

    /// Reads every VM, and keeps those that are wanted. It also tells why some were left out.
    async fn list(&self, name: Option<&str>) -> Result<(Vec<Batch>, Vec<ApiError>), ApiError> {
        let lists = join_all(self.vcenters.iter().map(VCenter::list)).await;
        let (mut answers, mut skipped) = self.sort_out(self.vcenters.iter().collect(), lists)?;
        let is_named = |vm: &Record| {
            name.is_none_or(|name| {
                [&vm.name, &vm.hostname].into_iter().flatten().any(|own| own.eq_ignore_ascii_case(name))
            })
        };
        skipped.extend(answers.iter().flat_map(|(vcenter, found)| vcenter.left_out(&found.objects, is_named)));
        skipped.extend(twins::keep_one_for_each_uuid(&mut answers, is_named));
        let index = |vcenter: &VCenter| self.vcenters.iter().position(|each| std::ptr::eq(each, vcenter));
        let batches = answers.into_iter().filter_map(|(vcenter, found)| Some(Batch::all_of(index(vcenter)?, found)));
        Ok((batches.flatten().collect(), skipped))
    }

    /// Adds the VMs of a batch, with what a listing leaves out.
    async fn complete(&self, batch: &Batch, page: &mut Page) -> Result<(), ApiError> {
        let vcenter = &self.vcenters[batch.vcenter];
        let describe = async {
            let around = vcenter.surroundings(&batch.records).await?;
            self.describe(vcenter, &batch.vcenter_uuid, &batch.records, &around).await
        };
        match describe.await {
            Ok(vms) => page.vms.extend(vms),
            Err(failure) if self.vcenters.len() == 1 => return Err(failure),
            Err(failure) => page.skipped.push(failure.into_partial()),
        }
        Ok(())
    }
}

#[async_trait]
impl Api for VCenters {
    async fn get(&self, wanted: &Wanted) -> Result<Option<Vm>, ApiError> {
        let (answers, failures) = self.search(wanted).await?;
        let mut candidates = Vec::new();
        for (vcenter, found) in &answers {
            // Only the recorded VM, or one that was found a moment ago, is here without a UUID.
            let could_be_it = found.objects.vms.values().filter(|vm| vm.uuid.is_none() || vm.has_uuid(&wanted.id));
            candidates.extend(could_be_it.map(|record| Candidate { vcenter, found, record }));
        }
        let chosen = twins::choose(&wanted.id, candidates)?;
        // A VM that does not run here may run where nothing can be read.
        if let Some(failure) = failures.into_iter().next().filter(|_| !chosen.is_some_and(|vm| vm.record.runs())) {
            return Err(failure);
        }
        let Some(Candidate { vcenter, found, record }) = chosen else {
            return self.doubt_about_absence(wanted, &answers).map_or(Ok(None), Err);
        };
        if let Some(datacenter) = vcenter.unlisted_datacenter(record, &found.objects) {
            return Err(ApiError::Rejected(format!(
                "the VM {} is in the datacenter \"{}\", but {} has only {}; check datacenters",
                wanted.id,
                excerpt(datacenter),
                vcenter.endpoint.place,
                excerpt(&join(&vcenter.datacenters, ", "))
            )));
        }
        let record = Record { uuid: record.uuid.clone().or_else(|| Some(wanted.id.clone())), ..record.clone() };
        let described = self.describe(vcenter, &found.vcenter_uuid, &[record], &found.objects).await;
        Ok(described.map_err(|error| self.of_one_vcenter(error))?.pop())
    }

    async fn page(&self, name: Option<&str>, cursor: Option<&str>) -> Result<Page, ApiError> {
        let mut page = Page::default();
        if let Some(cursor) = cursor {
            let batch = lock(&self.waiting).get(cursor);
            let batch = batch.ok_or_else(|| ApiError::Rejected("a newer listing has taken this one's place".into()))?;
            self.complete(&batch, &mut page).await?;
            page.next = lock(&self.waiting).finish(cursor);
            return Ok(page);
        }
        let mut batches;
        (batches, page.skipped) = self.list(name).await?;
        // A search by name ends here, so that it does not disturb a listing.
        let at_once = if name.is_some() { batches.len() } else { batches.len().min(1) };
        let later = batches.split_off(at_once);
        for batch in &batches {
            self.complete(batch, &mut page).await?;
        }
        page.next = name.is_none().then(|| lock(&self.waiting).replace(later.into_iter())).flatten();
        Ok(page)
    }

    /// The guest knows better than vCenter which of its addresses are failover addresses.
    async fn this_machine(&self, id: &str) -> Result<Option<Vm>, ApiError> {
        let locator = lock(&self.own_locator).clone();
        let result = self.get(&Wanted { locator, ..Wanted::id(id) }).await;
        *lock(&self.own_locator) = result.iter().flatten().next().map(|vm| vm.locator.clone()).unwrap_or_default();
        let Some(mut vm) = result? else { return Ok(None) };
        if let Some(mut nics) = vm.facts.nics.value().cloned() {
            let local = self.host.interfaces().unwrap_or_default();
            nics.iter_mut().for_each(|nic| nic.keep_lasting(&local));
            vm.facts.set_nics(nics);
        }
        Ok(Some(vm))
    }

    /// Only with the VM's number, since a search by UUID also misses a VM that is hidden or inaccessible.
    fn credential_scope(&self, locator: &Locator) -> Option<String> {
        let scope = |each: &VCenter| format!("{} {} {:?}", each.endpoint.url, each.endpoint.user, each.datacenters);
        let is_complete = self.recorded(locator).is_some() && locator.contains_key(SERVER_UUID);
        is_complete.then(|| join(self.vcenters.iter().map(scope), " "))
    }
}
