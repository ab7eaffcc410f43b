//! The VMs of several clusters, any of which may be down.

mod client;
mod cluster;
mod hosts;
mod lookup;
mod vm;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures_util::future::join_all;

use super::config;
use crate::cloud::{Api, CloudContext, Page, Wanted};
use crate::config::ConfigError;
use crate::model::text::{self, excerpt};
use crate::model::{Locator, Vm};
use crate::net::ApiError;
use client::Client;
use cluster::{Age, Cluster, Guest, List, Survey};
use vm::{Place, Resource};

const PAGE_SIZE: usize = 1000;
/// The configs are read in steps of one page each, of at least this many in each cluster.
const SMALLEST_STEP: usize = 100;
/// Fewer than the empty pages after which a listing is given up.
const MAX_STEPS: usize = 16;

/// Each cluster's list, in their order.
type Lists = Vec<Result<Arc<List>, ApiError>>;
/// Which VMs matter.
type Filter<'a> = &'a (dyn Fn(&Cluster, &Resource) -> bool + Sync);

pub fn connect(context: &CloudContext) -> Result<Option<Box<dyn Api>>, ConfigError> {
    let configs = config::clusters(context)?;
    let are_several = configs.len() > 1;
    let clusters = configs.into_iter().map(|config| Cluster::new(Client::new(context, config), are_several));
    let api = Clusters { clusters: clusters.collect(), context: context.clone(), own_place: Mutex::default() };
    Ok((!api.clusters.is_empty()).then(|| Box::new(api) as Box<dyn Api>))
}

struct Clusters {
    clusters: Vec<Cluster>,
    context: CloudContext,
    /// Where this machine was found.
    own_place: Mutex<Locator>,
}

impl Clusters {
    /// Fails if no cluster answers.
    async fn lists(&self, age: Age) -> Result<Lists, ApiError> {
        let lists = join_all(self.clusters.iter().map(|cluster| cluster.list(age))).await;
        match lists.iter().filter_map(|list| list.as_ref().err()).min_by_key(|error| !error.is_transient()) {
            Some(error) if lists.iter().all(Result::is_err) => Err(error.clone()),
            _ => Ok(lists),
        }
    }

    /// Reads the unread configs of each cluster, as many as `quota` gives for the numbers of all its guests
    /// and of those. Says whether any are left.
    async fn read_configs(
        &self,
        lists: &mut Lists,
        wanted: Filter<'_>,
        quota: fn(usize, usize) -> usize,
    ) -> Result<bool, ApiError> {
        let read = |at: usize| {
            let (cluster, list) = (&self.clusters[at], lists[at].clone());
            async move {
                let Ok(list) = list else { return Ok(false) };
                let unread = cluster.unread(&list, |entry| wanted(cluster, entry));
                let count = unread.len().min(quota(list.guests.len(), unread.len()));
                cluster.read_all(&list, &unread[..count]).await.map(|()| count < unread.len())
            }
        };
        let (outcomes, mut are_left) = (join_all((0..lists.len()).map(read)).await, false);
        for (list, outcome) in lists.iter_mut().zip(outcomes) {
            match outcome {
                Ok(has_more) => are_left |= has_more,
                Err(error) if error.affects_endpoint() => return Err(error),
                Err(error) => *list = Err(error),
            }
        }
        Ok(are_left)
    }

    fn survey<'a>(&'a self, lists: &'a Lists, wanted: Filter<'_>, id: Option<&str>) -> Survey<'a> {
        let mut survey = Survey::default();
        for (cluster, list) in self.clusters.iter().zip(lists) {
            cluster.survey(list, |entry| wanted(cluster, entry), id, &mut survey);
        }
        survey
    }

    /// The cluster and the VM id that a locator names, unless that cluster is not in the config.
    fn place(&self, locator: &Locator) -> Option<(&Cluster, u32)> {
        let Place { region, vmid } = Place::of(locator)?;
        Some((self.clusters.iter().find(|cluster| cluster.client.region == region)?, vmid))
    }
}

#[async_trait]
impl Api for Clusters {
    async fn get(&self, Wanted { id, locator, .. }: &Wanted) -> Result<Option<Vm>, ApiError> {
        match self.place(locator) {
            Some((cluster, vmid)) => self.find_from(id, cluster, vmid).await,
            None => self.find_anywhere(id).await,
        }
    }

    async fn this_machine(&self, id: &str) -> Result<Option<Vm>, ApiError> {
        match self.find_self_again(id).await? {
            None => self.find_self(id).await,
            found => Ok(found),
        }
    }

    fn advice_for_missing_machine(&self) -> &'static str {
        "check that the token has the right VM.Audit on this VM, and that its cluster is in the config"
    }

    /// A VM cannot be listed before all configs are read, since another may have its UUID. Until then the
    /// pages are empty. A cursor counts those, and has the last UUID so far.
    /// A `name` may also be a provider ID with a VM id.
    async fn page(&self, name: Option<&str>, cursor: Option<&str>) -> Result<Page, ApiError> {
        let (steps, last) = cursor.and_then(|cursor| cursor.split_once(' ')).unwrap_or_default();
        let steps = steps.parse().unwrap_or(0) + 1;
        let is_named = |cluster: &Cluster, entry: &Resource, name: &str| {
            entry.name.get().is_none_or(|own| own.eq_ignore_ascii_case(name))
                || entry.provider_id(&cluster.client.region) == name
        };
        let wanted = |cluster: &Cluster, entry: &Resource| name.is_none_or(|name| is_named(cluster, entry, name));
        let mut lists = self.lists(if cursor.is_none() { Age::New } else { Age::Any }).await?;
        let one_step = |guests: usize, _| guests.div_ceil(MAX_STEPS).max(SMALLEST_STEP);
        if self.read_configs(&mut lists, &wanted, if steps < MAX_STEPS { one_step } else { everything }).await? {
            return Ok(Page { next: Some(format!("{steps} {last}")), ..Page::default() });
        }
        let Survey { guests, unreadable } = self.survey(&lists, &wanted, None);
        let mut page = Page::default();
        for (id, guests) in guests.iter().filter(|(id, _)| id.as_str() > last) {
            match &guests[..] {
                _ if unreadable.contains_key(&Some(id.clone())) => {}
                [guest] => page.vms.push(guest.record(id, None)),
                _ if name.is_some() => return Err(ambiguous(id, guests)),
                _ => page.skipped.push(ambiguous(id, guests)),
            }
            if page.vms.len() == PAGE_SIZE {
                return Ok(Page { next: Some(format!("{steps} {id}")), ..page });
            }
        }
        let each_once: BTreeMap<_, _> = unreadable.into_values().map(|error| (error.to_string(), error)).collect();
        page.skipped.extend(each_once.into_values());
        Ok(page)
    }

    /// Without its VM id, a hidden VM cannot be told from a deleted one.
    fn credential_scope(&self, locator: &Locator) -> Option<String> {
        self.place(locator).map(|_| text::join(self.clusters.iter().map(|cluster| cluster.client.account()), " "))
    }
}

fn everything(_guests: usize, unread: usize) -> usize {
    unread
}

fn places(guests: &[Guest]) -> String {
    let place = |guest: &Guest| format!("VM {} in {}", guest.entry.vmid, excerpt(&guest.cluster.client.region));
    text::join(guests.iter().map(place), " and ")
}

fn ambiguous(id: &str, guests: &[Guest]) -> ApiError {
    let remedy = "give the copy a new one with qm set VMID --smbios1 uuid=UUID";
    ApiError::BadReply(format!("{} share the UUID {id}, as after a restore; {remedy}", places(guests)))
}
