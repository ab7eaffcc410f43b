//! One cluster's list of guests. It has no UUIDs, so each VM's config is read once and remembered.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::stream::{self, StreamExt, TryStreamExt};
use tokio::time::{Instant, timeout};

use super::client::Client;
use super::vm::{Config, Resource, Zones};
use crate::host::lock;
use crate::model::Vm;
use crate::model::text::excerpt;
use crate::net::ApiError;

const READS_AT_ONCE: usize = 8;
/// The list's figures are up to ten seconds old.
const UPTIME_TOLERANCE: Duration = Duration::from_secs(30);
/// For how long a config holds where the list does not tell whether the VM has restarted.
const KEEP_WITHOUT_STATUS: Duration = Duration::from_secs(60);
/// Look-ups share a list for longer the longer it is, so that its cost does not grow with their number.
const SHARE_FOR_EACH_GUEST: Duration = Duration::from_millis(20);
const SHARE_AT_MOST: Duration = Duration::from_secs(10);
/// Among several clusters, one that fails must not hold up every look-up.
const LIST_LIMIT: Duration = Duration::from_secs(8);
const SKIP_SILENT_FOR: Duration = Duration::from_secs(30);
const SKIP_FAILED_FOR: Duration = Duration::from_secs(3);

pub struct Cluster {
    pub client: Client,
    is_one_of_several: bool,
    latest: tokio::sync::Mutex<Option<Latest>>,
    /// By VM id.
    configs: Mutex<BTreeMap<u32, Remembered>>,
    /// Held while configs are read, so that no two calls read the same.
    reading: tokio::sync::Mutex<()>,
}

enum Latest {
    List(Arc<List>),
    Failed { error: ApiError, until: Instant },
}

/// How old a list may be.
#[derive(Clone, Copy)]
pub enum Age {
    New,
    Recent,
    Any,
}

pub struct List {
    /// By VM id, with containers and templates.
    pub guests: BTreeMap<u32, Resource>,
    zones: Zones,
    asked_at: Instant,
    /// The configs that could not be read. They are tried again with the next list.
    failures: Mutex<BTreeMap<u32, ApiError>>,
}

struct Remembered {
    config: Arc<Config>,
    /// The VM's entry when the config was read, and the time of its list.
    entry: Resource,
    listed_at: Instant,
}

impl Remembered {
    /// VM ids are reused, even under the same name. A VM that has run without a break is still the same one.
    fn holds_for(&self, now: &Resource, list: &List) -> bool {
        let since = list.asked_at.saturating_duration_since(self.listed_at);
        let least_uptime = self.entry.uptime.saturating_add(since.saturating_sub(UPTIME_TOLERANCE).as_secs());
        let looks_alike = (now.name.get(), now.host(), now.status())
            == (self.entry.name.get(), self.entry.host(), self.entry.status());
        // An older list is no reason to read it again.
        list.asked_at <= self.listed_at
            || match now.status() {
                _ if !looks_alike => false,
                "stopped" => true,
                "unknown" => since < KEEP_WITHOUT_STATUS,
                _ => now.uptime >= least_uptime,
            }
    }
}

/// A VM in a list, with its config.
pub struct Guest<'a> {
    pub cluster: &'a Cluster,
    pub list: &'a List,
    pub entry: &'a Resource,
    pub config: Arc<Config>,
}

impl Guest<'_> {
    pub fn has_id(&self, id: &str) -> bool {
        self.config.uuid.as_deref() == Some(id)
    }

    /// As the list has it, or as `entry` does.
    pub fn record(&self, id: &str, entry: Option<&Resource>) -> Vm {
        entry.unwrap_or(self.entry).record(id, &self.cluster.client.region, &self.config, &self.list.zones)
    }
}

/// What is known of some VMs, with no further request.
#[derive(Default)]
pub struct Survey<'a> {
    /// By UUID.
    pub guests: BTreeMap<String, Vec<Guest<'a>>>,
    /// Why some VMs cannot be read, by the UUID that each last had, or `None` for those that were never read.
    pub unreadable: BTreeMap<Option<String>, ApiError>,
}

impl Cluster {
    pub fn new(client: Client, is_one_of_several: bool) -> Self {
        Self {
            client,
            is_one_of_several,
            latest: Default::default(),
            configs: Mutex::default(),
            reading: Default::default(),
        }
    }

    /// The failure of one cluster among several says nothing about the others.
    pub fn own_failure(&self, error: ApiError) -> ApiError {
        if self.is_one_of_several { error.into_partial() } else { error }
    }

    /// Calls that overlap share one request.
    pub async fn list(&self, age: Age) -> Result<Arc<List>, ApiError> {
        let called_at = Instant::now();
        let is_new_enough = |list: &List| match age {
            Age::New => list.asked_at >= called_at,
            Age::Recent => {
                list.asked_at + SHARE_AT_MOST.min(SHARE_FOR_EACH_GUEST * list.guests.len() as u32) >= called_at
            }
            Age::Any => true,
        };
        let mut latest = self.latest.lock().await;
        match &*latest {
            Some(Latest::List(list)) if is_new_enough(list) => return Ok(list.clone()),
            Some(Latest::Failed { error, until }) if *until >= called_at => return Err(error.clone()),
            _ => {}
        }
        let ask = async {
            let list = self.list_without_quorum().await?;
            self.client.check_quorum().await.map(|()| Arc::new(list))
        };
        let (result, pause) = if !self.is_one_of_several {
            (ask.await, Duration::ZERO)
        } else if let Ok(result) = timeout(LIST_LIMIT, ask).await {
            (result.map_err(ApiError::into_partial), SKIP_FAILED_FOR)
        } else {
            let silence = format!("the cluster of region {} gives no answer", excerpt(&self.client.region));
            (Err(ApiError::partial(silence)), SKIP_SILENT_FOR)
        };
        *latest = Some(match result.clone() {
            Ok(list) => {
                lock(&self.configs).retain(|vmid, _| list.guests.get(vmid).is_some_and(Resource::is_vm));
                Latest::List(list)
            }
            Err(error) => Latest::Failed { error, until: Instant::now() + pause },
        });
        result
    }

    /// A list of the caller's own, which may be out of date.
    pub async fn list_without_quorum(&self) -> Result<List, ApiError> {
        let asked_at = Instant::now();
        let guests = self.client.guests().await?.into_iter().map(|guest| (guest.vmid, guest)).collect();
        Ok(List { guests, zones: self.client.zones().await?, asked_at, failures: Mutex::default() })
    }

    /// The VMs whose configs may have changed, or whose host has to show that it is back.
    pub fn unread<'a>(&self, list: &'a List, wanted: impl Fn(&Resource) -> bool) -> Vec<&'a Resource> {
        list.guests.values().filter(|entry| entry.is_vm() && wanted(entry) && self.is_unread(list, entry)).collect()
    }

    fn is_unread(&self, list: &List, entry: &Resource) -> bool {
        let holds = lock(&self.configs).get(&entry.vmid).is_some_and(|known| known.holds_for(entry, list));
        (!holds || self.client.hosts.is_down(entry.host())) && !lock(&list.failures).contains_key(&entry.vmid)
    }

    /// What has been read is kept, even if the call is given up. It fails only if every read would.
    pub async fn read_all(&self, list: &List, entries: &[&Resource]) -> Result<(), ApiError> {
        if entries.is_empty() {
            return Ok(());
        }
        let _reading = self.reading.lock().await;
        let read = |at: usize| async move {
            let entry = entries[at];
            if self.is_unread(list, entry)
                && let Err(error) = self.read(list, entry).await
            {
                if error.affects_endpoint() {
                    return Err(self.own_failure(error));
                }
                lock(&list.failures).insert(entry.vmid, error);
            }
            Ok(())
        };
        stream::iter(0..entries.len()).map(Ok).try_for_each_concurrent(READS_AT_ONCE, read).await
    }

    /// Reads the VM's config now.
    pub async fn read<'a>(&'a self, list: &'a List, entry: &'a Resource) -> Result<Guest<'a>, ApiError> {
        let config = Arc::new(self.client.config(entry).await?);
        let remembered = Remembered { config: config.clone(), entry: entry.clone(), listed_at: list.asked_at };
        lock(&self.configs).insert(entry.vmid, remembered);
        lock(&list.failures).remove(&entry.vmid);
        Ok(Guest { cluster: self, list, entry, config })
    }

    /// For a VM id that has become free since the list was made.
    pub fn forget(&self, vmid: u32) {
        lock(&self.configs).remove(&vmid);
    }

    /// Adds this cluster's VMs that are `wanted`, and of those only the ones whose UUID is or was `id`, if given.
    pub fn survey<'a>(
        &'a self,
        list: &'a Result<Arc<List>, ApiError>,
        wanted: impl Fn(&Resource) -> bool,
        id: Option<&str>,
        survey: &mut Survey<'a>,
    ) {
        let configs = lock(&self.configs);
        let uuid_of =
            |known: &Remembered| known.config.uuid.as_ref().filter(|own| id.is_none_or(|id| id == *own)).cloned();
        let list = match list {
            Ok(list) => list,
            Err(error) => {
                for uuid in configs.values().filter_map(uuid_of).map(Some).chain([None]) {
                    survey.add_unreadable(uuid, error);
                }
                return;
            }
        };
        let failures = lock(&list.failures);
        for entry in list.guests.values().filter(|entry| entry.is_vm() && wanted(entry)) {
            let known = configs.get(&entry.vmid);
            let (uuid, is_down) = (known.and_then(uuid_of), self.client.hosts.is_down(entry.host()));
            // A VM does not change on a host that is down. Elsewhere, one that cannot be read may be any.
            if uuid.is_none() && known.is_some() && is_down {
                continue;
            }
            match (
                failures.get(&entry.vmid).cloned().or_else(|| self.client.hosts.outage(entry.host())),
                uuid.clone().zip(known),
            ) {
                (Some(error), _) => survey.add_unreadable(uuid, &error),
                (None, Some((uuid, known))) => {
                    let guest = Guest { cluster: self, list, entry, config: known.config.clone() };
                    survey.guests.entry(uuid).or_default().push(guest);
                }
                (None, None) => {}
            }
        }
    }
}

impl Survey<'_> {
    /// A cluster that refuses the token must not end the retries of one that is only busy.
    fn add_unreadable(&mut self, uuid: Option<String>, error: &ApiError) {
        if self.unreadable.get(&uuid).is_none_or(|earlier| !earlier.is_transient()) {
            self.unreadable.insert(uuid, error.clone());
        }
    }
}
