//! One cluster's VMs. Its list has no UUIDs, so each VM's config is read once and remembered.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::time::Duration;

use futures_util::stream::{self, StreamExt};
use tokio::time::{Instant, timeout};

use super::client::Client;
use super::vm::{Config, Resource, Status};
use crate::host::lock;
use crate::model::Facts;
use crate::model::text::excerpt;
use crate::net::ApiError;

/// A host has three workers for its API.
const READS_AT_ONCE: usize = 3;
/// In seconds. The list's figures are up to ten seconds old.
const UPTIME_TOLERANCE: u64 = 30;
/// Past this many, the places of the VMs that have gone are forgotten.
const MOST_PLACES: usize = 10_000;
/// Shorter than the controller's limit for a look-up.
const LIST_LIMIT: Duration = Duration::from_secs(8);
const SKIP_SILENT_FOR: Duration = Duration::from_secs(30);

pub struct Cluster {
    pub client: Client,
    /// By VM id.
    configs: Mutex<BTreeMap<u32, Remembered>>,
    /// Where each UUID was last seen.
    places: Mutex<BTreeMap<String, Resource>>,
    silent_at: Mutex<Option<Instant>>,
}

struct Remembered {
    config: Config,
    /// The VM's entry when the config was read.
    entry: Resource,
    read_at: Instant,
}

impl Remembered {
    /// VM ids are reused, even under the same name. A VM that has run without a break is still the same one.
    fn holds_for(&self, now: &Resource) -> bool {
        let expected_uptime = self.entry.uptime.saturating_add(self.read_at.elapsed().as_secs());
        let least_uptime = expected_uptime.saturating_sub(UPTIME_TOLERANCE).max(self.entry.uptime);
        (now.name.get(), now.host(), now.status) == (self.entry.name.get(), self.entry.host(), self.entry.status)
            && (now.status == Status::Stopped || (now.status == Status::Running && now.uptime >= least_uptime))
    }
}

pub struct Vm<'a> {
    pub cluster: &'a Cluster,
    pub entry: Resource,
    pub facts: Facts,
}

impl Vm<'_> {
    pub fn id(&self) -> &str {
        self.facts.instance_id.as_deref().unwrap_or_default()
    }
}

/// What could be read of one cluster or several.
#[derive(Default)]
pub struct Listing<'a> {
    pub vms: Vec<Vm<'a>>,
    /// Why there may be more.
    pub failure: Option<ApiError>,
    /// The UUIDs that were last seen where nothing can be read now.
    pub unreadable: BTreeSet<String>,
}

impl Listing<'_> {
    pub fn join(mut self, other: Self) -> Self {
        self.vms.extend(other.vms);
        self.unreadable.extend(other.unreadable);
        // A cluster that refuses the token must not end the retries of one that is only busy.
        let failure = self.failure.into_iter().chain(other.failure).min_by_key(|failure| !failure.is_transient());
        Self { failure, ..self }
    }
}

impl Cluster {
    pub fn new(client: Client) -> Self {
        Self { client, configs: Mutex::default(), places: Mutex::default(), silent_at: Mutex::default() }
    }

    pub async fn list(&self) -> Result<Vec<Resource>, ApiError> {
        let vms = self.client.vms().await?;
        self.client.check_quorum().await.map(|()| vms)
    }

    /// Beside other clusters, which a silent one must not hold up at every look-up.
    pub async fn list_promptly(&self) -> Result<Vec<Resource>, ApiError> {
        if lock(&self.silent_at).is_none_or(|time| time.elapsed() > SKIP_SILENT_FOR) {
            match timeout(LIST_LIMIT, self.list()).await {
                Ok(listed) => return listed,
                Err(_) => *lock(&self.silent_at) = Some(Instant::now()),
            }
        }
        Err(ApiError::partial(format!("the cluster of region {} gives no answer", excerpt(&self.client.region))))
    }

    /// Fails unless the VM is gone from where it was last seen. A lost right would hide it from the list too.
    pub async fn check_not_hidden(&self, id: &str) -> Result<(), ApiError> {
        let Some(entry) = lock(&self.places).get(id).cloned() else { return Ok(()) };
        match self.client.config_if_any(&entry).await? {
            Some(config) if config.uuid.as_deref() == Some(id) => {
                Err(ApiError::partial(format!("VM {} exists, but the cluster's list leaves it out", entry.vmid)))
            }
            _ => Ok(()),
        }
    }

    /// The VMs among `entries` that are `wanted`.
    pub async fn listing(
        &self,
        entries: &Result<Vec<Resource>, ApiError>,
        wanted: impl Fn(&Resource) -> bool,
    ) -> Listing<'_> {
        let entries = match entries {
            Ok(entries) => entries,
            Err(failure) => {
                let unreadable = lock(&self.configs).values().filter_map(|known| known.config.uuid.clone()).collect();
                return Listing { vms: Vec::new(), failure: Some(failure.clone()), unreadable };
            }
        };
        let listed: BTreeSet<u32> = entries.iter().map(|entry| entry.vmid).collect();
        lock(&self.configs).retain(|vmid, _| listed.contains(vmid));
        if lock(&self.places).len() > MOST_PLACES {
            lock(&self.places).retain(|_, entry| listed.contains(&entry.vmid));
        }

        let host_failures = Mutex::default();
        let reads: Vec<_> =
            entries.iter().filter(|entry| wanted(entry)).map(|entry| self.recall(entry, &host_failures)).collect();
        stream::iter(reads).buffered(READS_AT_ONCE).fold(Listing::default(), async |all, one| all.join(one)).await
    }

    /// Reads the config only if it may have changed, and not from a host that has just failed.
    async fn recall(&self, entry: &Resource, host_failures: &Mutex<BTreeMap<String, ApiError>>) -> Listing<'_> {
        let known = lock(&self.configs).get(&entry.vmid).map(|known| (known.config.clone(), known.holds_for(entry)));
        let host_failure = lock(host_failures).get(entry.host()).cloned();
        let outcome = match (&known, host_failure) {
            (Some((config, true)), _) => Ok(self.vm(entry, config)),
            (_, Some(failure)) => Err(failure),
            _ => self.read(entry).await,
        };
        match outcome {
            Ok(vm) => Listing { vms: Vec::from_iter(vm), ..Listing::default() },
            Err(failure) => {
                if failure.is_transient() && entry.status == Status::Unknown {
                    lock(host_failures).insert(entry.host().to_owned(), failure.clone());
                }
                let unreadable = known.and_then(|(config, _)| config.uuid).into_iter().collect();
                Listing { vms: Vec::new(), failure: Some(failure), unreadable }
            }
        }
    }

    /// Reads the VM's config now. `None` if it has no UUID.
    pub async fn read(&self, entry: &Resource) -> Result<Option<Vm<'_>>, ApiError> {
        let read_at = Instant::now();
        let config = self.client.config(entry).await?;
        let vm = self.vm(entry, &config);
        lock(&self.places).extend(config.uuid.clone().map(|id| (id, entry.clone())));
        lock(&self.configs).insert(entry.vmid, Remembered { config, entry: entry.clone(), read_at });
        Ok(vm)
    }

    fn vm(&self, entry: &Resource, config: &Config) -> Option<Vm<'_>> {
        Some(Vm { cluster: self, entry: entry.clone(), facts: entry.facts(&self.client.region, config)? })
    }
}
