//! Reading VMs from the engine.

mod client;
mod types;
mod vm;
mod xml;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;

use crate::cloud::common::api::plain_tag;
use crate::cloud::common::pages::{bad_record, largest_page};
use crate::cloud::{Api, CloudContext, Page, Wanted};
use crate::config::ConfigError;
use crate::host::lock;
use crate::model::{Facts, InstanceState, Interfaces, Known, Locator, Nic, NodeIpSource, Vm, is_routable, parse_uuid};
use crate::net::{ApiError, Reply};
use client::Client;
use types::{Devices, Link, Machine, Vms};

const FILTER: &str = "filters.vms";
/// Links that every VM has. Following one that it lacks fails the whole request.
const FOLLOWED: &str = "nics,reported_devices,cluster.data_center";
/// Once may be chance. More often, the user may not read one of the links.
const MOST_FOLLOW_FAILURES: u32 = 2;
const PAGE_SIZE: u64 = 100;
/// So that the guests whose names do not resolve cannot use up the time for a page.
const VMS_AT_ONCE: usize = 8;
const DNS_WAIT: Duration = Duration::from_secs(2);

/// A kind of object: its collection in a URL, and its element.
type Kind = (&'static str, &'static str);

/// What a link leads to. Calls that overlap share one request for it.
type Target = Arc<OnceCell<Link>>;

pub fn connect(context: &CloudContext) -> Result<Option<Box<dyn Api>>, ConfigError> {
    let Some(client) = Client::new(context)? else { return Ok(None) };
    let filter = context.config.string(FILTER)?.map(|filter| criteria(&filter)).filter(|filter| !filter.is_empty());
    Ok(Some(Box::new(Engine {
        client,
        context: context.clone(),
        filter,
        follow_failures: AtomicU32::new(0),
        linked: Mutex::default(),
    })))
}

struct Engine {
    client: Client,
    context: CloudContext,
    filter: Option<String>,
    /// How often in a row the engine has answered only without following links.
    follow_failures: AtomicU32,
    /// The names and links of clusters, types and the like, by collection and id.
    linked: Mutex<BTreeMap<(&'static str, String), Target>>,
}

impl Engine {
    fn wants_tags(&self) -> bool {
        !self.context.settings.node.wanted_tags().is_empty()
    }

    /// Asks for one VM or a list with their links followed, or else without. Engines before 4.2 follow none.
    async fn ask(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Reply, ApiError> {
        let follows = self.follow_failures.load(Ordering::Relaxed) < MOST_FOLLOW_FAILURES;
        if follows {
            let followed = if self.wants_tags() { &format!("{FOLLOWED},tags") } else { FOLLOWED };
            let reply = self.client.get(path, &[query, &[("follow", followed)]].concat()).await?;
            if !is_denial(&reply) && reply.status != 500 {
                self.follow_failures.store(0, Ordering::Relaxed);
                return Ok(reply);
            }
        }
        let reply = self.client.get(path, query).await?;
        self.follow_failures.fetch_add(u32::from(follows && reply.status.is_success()), Ordering::Relaxed);
        Ok(reply)
    }

    fn vms(&self, reply: &Reply) -> Result<Vec<Machine>, ApiError> {
        Ok(match self.client.document(reply, "vms")? {
            Vms::Listed { vm } => vm.0,
            Vms::Empty(_) => Vec::new(),
        })
    }

    /// `None` for what is gone, or is not for this user to read.
    async fn fetch<T: DeserializeOwned>(&self, path: &[&str], root: &str) -> Result<Option<T>, ApiError> {
        let reply = self.client.get(path, &[]).await?;
        if is_denial(&reply) { Ok(None) } else { self.client.document(&reply, root).map(Some) }
    }

    /// A collection below a VM, whether or not its link was followed.
    async fn part<T>(&self, followed: &Option<T>, id: &str, (collection, element): Kind) -> Result<Option<T>, ApiError>
    where
        T: DeserializeOwned + Clone,
    {
        if followed.is_some() { Ok(followed.clone()) } else { self.fetch(&["vms", id, collection], element).await }
    }

    /// What a link leads to. Its `href` is not used, so that the login goes to no other place.
    async fn target(&self, link: &Link, (collection, element): Kind) -> Result<Link, ApiError> {
        let Some(id) = link.id.get().and_then(parse_uuid).filter(|_| link.name.get().is_none()) else {
            return Ok(link.clone());
        };
        let target = lock(&self.linked).entry((collection, id.clone())).or_default().clone();
        let fetch = || async { Ok(self.fetch(&[collection, &id], element).await?.unwrap_or_default()) };
        target.get_or_try_init(fetch).await.cloned()
    }

    /// Adds what the VM's links tell. `local` are the interfaces of this machine, if the VM is taken for it.
    async fn complete(&self, vm: &Machine, mut record: Vm, local: Option<&Interfaces>) -> Result<Vm, ApiError> {
        let id = record.id().to_owned();
        if ["down", "paused", "suspended"].contains(&record.status.as_str()) {
            record.start_command = self.client.start_command(&id);
        }
        let facts = &mut record.facts;
        let cluster = self.target(&vm.cluster, ("clusters", "cluster")).await?;
        let data_center = self.target(&cluster.data_center.unwrap_or_default(), ("datacenters", "data_center")).await?;
        (facts.zone, facts.region) = (cluster.name.known(), data_center.name.known());
        facts.instance_type = match &vm.instance_type {
            None => Known::Nothing,
            Some(link) => self.target(link, ("instancetypes", "instance_type")).await?.name.known(),
        };
        if self.wants_tags()
            && let Some(tags) = self.part(&vm.tags, &id, ("tags", "tags")).await?
        {
            facts.tags = Known::Value(tags.tag.iter().filter_map(|tag| tag.name.get()).map(plain_tag).collect());
        }
        facts.set_nics(self.nics(vm, &id, facts, local.unwrap_or(&Interfaces::default())).await?);
        if facts.fixed_ips.items().is_empty() {
            facts.fixed_ips = Known::Value(self.addresses_without_nic(vm, facts, local).await);
        }
        Ok(record)
    }

    async fn nics(&self, vm: &Machine, id: &str, facts: &Facts, local: &Interfaces) -> Result<Vec<Nic>, ApiError> {
        let listed = self.part(&vm.nics, id, ("nics", "nics")).await?.unwrap_or_default().nic;
        let devices = if listed.is_empty() || facts.state == Known::Value(InstanceState::Stopped) {
            Devices::default()
        } else {
            self.part(&vm.reported_devices, id, ("reporteddevices", "reported_devices")).await?.unwrap_or_default()
        };
        let names_network =
            |source: &NodeIpSource| matches!(source, NodeIpSource::Name(name) if local.named(name).is_none());
        let wants_networks = self.context.settings.node.node_ip_from.iter().any(names_network);
        let mut nics = Vec::new();
        for entry in listed.iter() {
            let mut nic = vm::nic(entry, &devices.reported_device);
            nic.keep_lasting(local);
            if wants_networks {
                let profile = self.target(&entry.vnic_profile, ("vnicprofiles", "vnic_profile")).await?;
                let network = self.target(&profile.network.unwrap_or_default(), ("networks", "network")).await?;
                nic.network = network.name.owned();
            }
            nics.push(nic);
        }
        Ok(nics)
    }

    /// Those of v3, which come with no MAC, or else those of the guest's name in DNS.
    async fn addresses_without_nic(&self, vm: &Machine, facts: &Facts, local: Option<&Interfaces>) -> Vec<IpAddr> {
        let mut found = vm::addresses([&*vm.guest_info]);
        let is_running = facts.state == Known::Value(InstanceState::Running);
        if let Some(name) = facts.hostname.value().filter(|_| found.is_empty() && is_running) {
            let resolved = tokio::time::timeout(DNS_WAIT, self.context.net.resolve_name(name)).await;
            found = resolved.into_iter().flatten().flatten().filter(|ip| is_routable(*ip)).collect();
        }
        // Nothing ties these to a NIC: one may be a bridge's for pods, or another machine's under a stale name.
        if let Some(local) = local {
            let own: Vec<IpAddr> = local.uplinks().into_iter().flat_map(|link| link.lasting_ips()).collect();
            // A namesake's host name resolves to this machine too, but its MACs give it away.
            let could_be_this = facts.macs.items().is_empty() || local.belong_to(facts);
            found.retain(|ip| could_be_this && own.contains(ip));
        }
        found
    }

    /// A wrong path, a proxy and an engine that is starting answer 404 too, so a search must agree.
    async fn confirm_absence(&self, id: &str) -> Result<(), ApiError> {
        // For an ordinary user the engine ignores the criteria, and obeys `max` only with this order.
        let search = format!("id={id} sortby name asc page 1");
        let reply = self.client.get(&["vms"], &[("search", &search), ("max", "1")]).await?;
        if self.vms(&reply)?.iter().any(|vm| vm.id.get() == Some(id)) {
            return Err(ApiError::partial(format!("{} lists instance {id}, but does not give it", reply.place())));
        }
        Ok(())
    }

    async fn find(&self, id: &str, local: Option<&Interfaces>) -> Result<Option<Vm>, ApiError> {
        let reply = self.ask(&["vms", id], &[]).await?;
        if reply.status == 404 {
            return self.confirm_absence(id).await.map(|()| None);
        }
        let vm = self.client.document(&reply, "vm")?;
        let record = vm::record(&vm).filter(|record| record.id() == id);
        self.complete(&vm, record.ok_or_else(|| self.client.foreign(&reply))?, local).await.map(Some)
    }

    async fn search(&self, query: &[(&str, &str)]) -> Result<(Vec<Machine>, Reply), ApiError> {
        let reply = self.ask(&["vms"], query).await?;
        Ok((self.vms(&reply)?, reply))
    }

    /// The VMs from `offset` on, and the offset of the next page.
    async fn list(&self, offset: u64) -> Result<((Vec<Machine>, Reply), Option<u64>), ApiError> {
        let ask = |size: u64| async move {
            // Only in this order does the engine page through an ordinary user's own VMs.
            let paged =
                format!("{} sortby name asc page {}", self.filter.as_deref().unwrap_or_default(), offset / size + 1);
            self.search(&[("search", paged.trim_start()), ("max", &size.to_string())]).await
        };
        let (found, size) = largest_page(PAGE_SIZE, offset, ask).await?;
        // For an ordinary user, page N starts where it should, but holds up to N pages' worth.
        let full_pages = found.0.len() as u64 / size;
        Ok((found, (full_pages > 0).then_some(offset + full_pages * size)))
    }
}

#[async_trait]
impl Api for Engine {
    async fn get(&self, wanted: &Wanted) -> Result<Option<Vm>, ApiError> {
        self.find(&wanted.id, None).await
    }

    async fn this_machine(&self, id: &str) -> Result<Option<Vm>, ApiError> {
        let local = self.context.host.interfaces().map_err(|failure| ApiError::Config(failure.to_string()))?;
        self.find(id, Some(&local)).await
    }

    /// A cursor is an offset.
    async fn page(&self, name: Option<&str>, cursor: Option<&str>) -> Result<Page, ApiError> {
        let ((vms, reply), next) = match name.and_then(|name| name_search(name, self.filter.as_deref())) {
            Some(search) => (self.search(&[("search", &search), ("case_sensitive", "false")]).await?, None),
            None => self.list(cursor.and_then(|cursor| cursor.parse().ok()).unwrap_or(0)).await?,
        };
        let is_named = |facts: &Facts, name: &str| {
            [&facts.name, &facts.hostname]
                .iter()
                .any(|own| own.value().is_some_and(|own| own.eq_ignore_ascii_case(name)))
        };
        let mut page = Page { next: next.map(|offset| offset.to_string()), ..Page::default() };
        let reply = &reply;
        let read = |vm| async move {
            match vm::record(vm) {
                None => Err(bad_record(reply)),
                // A near miss is not worth further requests.
                Some(record) if name.is_some_and(|name| !is_named(&record.facts, name)) => Ok(record),
                Some(record) => self.complete(vm, record, None).await,
            }
        };
        for some in vms.chunks(VMS_AT_ONCE) {
            let reads: Vec<_> = some.iter().map(read).collect();
            join_all(reads).await.into_iter().try_for_each(|record| page.add(record))?;
        }
        Ok(page)
    }

    fn credential_scope(&self, _: &Locator) -> Option<String> {
        Some(self.client.account())
    }
}

/// A lack of permission is a 400 on most engines.
fn is_denial(reply: &Reply) -> bool {
    matches!(reply.status.as_u16(), 400 | 403 | 404)
}

/// A search without its order and its page.
fn criteria(search: &str) -> String {
    let is_criterion = |word: &&str| !["sortby", "page"].iter().any(|other| word.eq_ignore_ascii_case(other));
    search.split_whitespace().take_while(is_criterion).collect::<Vec<_>>().join(" ")
}

/// `None` for a name that the search language would read as more than a name. That language has no
/// brackets, so the filter is repeated.
fn name_search(name: &str, filter: Option<&str>) -> Option<String> {
    let filter = filter.map(|filter| format!(" and {filter}")).unwrap_or_default();
    let is_plain = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    is_plain.then(|| format!("name={name}{filter} or fqdn={name}{filter}"))
}
