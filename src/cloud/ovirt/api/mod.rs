//! Reading VMs from the engine.

mod client;
mod types;
mod vm;
mod xml;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use serde::de::DeserializeOwned;

use crate::cloud::common::api::plain_tag;
use crate::cloud::{Api, CloudContext, Page, Presence};
use crate::config::ConfigError;
use crate::host::lock;
use crate::model::{Facts, Failure, InstanceState, Known, Nic, NodeIpSource, is_routable, parse_uuid};
use crate::net::Reply;
use client::Client;
use types::{Devices, Link, Vm, Vms};

const FILTER: &str = "filters.vms";
/// Links that every VM has. Following one that it lacks fails the whole request.
const FOLLOWED: &str = "nics,reported_devices,cluster.data_center";
/// Once may be chance. More often, the user may not read one of the links.
const MOST_FOLLOW_FAILURES: u32 = 2;
const PAGE_SIZE: usize = 100;
const DNS_WAIT: Duration = Duration::from_secs(2);

/// A kind of object: its collection in a URL, and its element.
type Kind = (&'static str, &'static str);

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
    linked: Mutex<BTreeMap<(&'static str, String), Link>>,
}

impl Engine {
    fn wants_tags(&self) -> bool {
        !self.context.settings.node.wanted_tags().is_empty()
    }

    /// Asks for one VM or a list with their links followed, or else without. Engines before 4.2 follow none.
    async fn ask(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Reply, Failure> {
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

    fn vms(&self, reply: &Reply) -> Result<Vec<Vm>, Failure> {
        Ok(match self.client.document(reply, "vms")? {
            Vms::Listed { vm } => vm,
            Vms::Empty(_) => Vec::new(),
        })
    }

    /// `None` for what is gone, or is not for this user to read.
    async fn fetch<T: DeserializeOwned>(&self, path: &[&str], root: &str) -> Result<Option<T>, Failure> {
        let reply = self.client.get(path, &[]).await?;
        if is_denial(&reply) { Ok(None) } else { self.client.document(&reply, root).map(Some) }
    }

    /// A collection below a VM, whether or not its link was followed.
    async fn part<T>(&self, followed: &Option<T>, id: &str, (collection, element): Kind) -> Result<Option<T>, Failure>
    where
        T: DeserializeOwned + Clone,
    {
        if followed.is_some() { Ok(followed.clone()) } else { self.fetch(&["vms", id, collection], element).await }
    }

    /// What a link leads to. Its `href` is not used, so that the login goes to no other place.
    async fn target(&self, link: &Link, (collection, element): Kind) -> Result<Link, Failure> {
        let Some(id) = link.id.get().and_then(parse_uuid).filter(|_| link.name.get().is_none()) else {
            return Ok(link.clone());
        };
        let key = (collection, id);
        if let Some(known) = lock(&self.linked).get(&key) {
            return Ok(known.clone());
        }
        let target: Link = self.fetch(&[collection, &key.1], element).await?.unwrap_or_default();
        lock(&self.linked).insert(key, target.clone());
        Ok(target)
    }

    /// Adds what the VM's links tell.
    async fn complete(&self, vm: &Vm, mut facts: Facts) -> Result<Facts, Failure> {
        let id = facts.instance_id.clone().unwrap_or_default();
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
        facts.set_nics(self.nics(vm, &id, &facts).await?);
        if facts.fixed_ips.items().is_empty() {
            facts.fixed_ips = Known::Value(self.addresses_without_nic(vm, &facts).await);
        }
        Ok(facts)
    }

    async fn nics(&self, vm: &Vm, id: &str, facts: &Facts) -> Result<Vec<Nic>, Failure> {
        let listed = self.part(&vm.nics, id, ("nics", "nics")).await?.unwrap_or_default().nic;
        let devices = if listed.is_empty() || facts.state == Known::Value(InstanceState::Stopped) {
            Devices::default()
        } else {
            self.part(&vm.reported_devices, id, ("reporteddevices", "reported_devices")).await?.unwrap_or_default()
        };
        let local = if self.context.is_query { Default::default() } else { self.context.host.interfaces()? };
        let names_network =
            |source: &NodeIpSource| matches!(source, NodeIpSource::Name(name) if local.named(name).is_none());
        let wants_networks = self.context.settings.node.node_ip_from.iter().any(names_network);
        let mut nics = Vec::new();
        for entry in listed.iter() {
            let mut nic = vm::nic(entry, &devices.reported_device);
            vm::keep_lasting(&mut nic, &local);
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
    async fn addresses_without_nic(&self, vm: &Vm, facts: &Facts) -> Vec<IpAddr> {
        let mut found = vm::addresses([&*vm.guest_info]);
        let is_running = facts.state == Known::Value(InstanceState::Running);
        if let Some(name) = facts.hostname.value().filter(|_| found.is_empty() && is_running) {
            let resolved = tokio::time::timeout(DNS_WAIT, self.context.net.resolve_name(name)).await;
            found = resolved.into_iter().flatten().flatten().filter(|ip| is_routable(*ip)).collect();
        }
        // Nothing ties these to a NIC: one may be a bridge's for pods, or another machine's under a stale name.
        if !self.context.is_query {
            let local = self.context.host.interfaces().unwrap_or_default();
            let own: Vec<IpAddr> = local.uplinks().into_iter().flat_map(|link| link.lasting_ips()).collect();
            // A namesake's host name resolves to this machine too, but its MACs give it away.
            let could_be_this = facts.macs.items().is_empty() || local.belong_to(facts);
            found.retain(|ip| could_be_this && own.contains(ip));
        }
        found
    }

    /// A wrong path, a proxy and an engine that is starting answer 404 too, so a search must agree.
    async fn confirm_absence(&self, id: &str) -> Result<(), Failure> {
        let reply = self.client.get(&["vms"], &[("search", &format!("id={id}"))]).await?;
        if self.vms(&reply)?.iter().any(|vm| vm.id.get() == Some(id)) {
            return Err(Failure::retry(format!("{} lists instance {id}, but does not give it", reply.place())));
        }
        Ok(())
    }
}

#[async_trait]
impl Api for Engine {
    async fn get(&self, id: &str) -> Result<Option<Facts>, Failure> {
        let reply = self.ask(&["vms", id], &[]).await?;
        if reply.status == 404 {
            return self.confirm_absence(id).await.map(|()| None);
        }
        let vm = self.client.document(&reply, "vm")?;
        let facts = vm::facts(&vm).filter(|facts| facts.instance_id.as_deref() == Some(id));
        self.complete(&vm, facts.ok_or_else(|| self.client.foreign(&reply))?).await.map(Some)
    }

    /// A VM that is being started is no longer `down`.
    async fn presence(&self, id: &str) -> Result<Presence, Failure> {
        Ok(Presence::of(self.get(id).await?, true))
    }

    fn view(&self, _id: &str) -> Option<String> {
        Some(self.client.account())
    }

    async fn page(&self, name: Option<&str>, cursor: Option<&str>) -> Result<Page, Failure> {
        let number: usize = cursor.and_then(|cursor| cursor.parse().ok()).unwrap_or(1);
        let by_name = name.and_then(|name| name_search(name, self.filter.as_deref()));
        // Only in this order does the engine page through an ordinary user's own VMs.
        let paged = format!("{} sortby name asc page {number}", self.filter.as_deref().unwrap_or_default());
        let reply = match &by_name {
            Some(search) => self.ask(&["vms"], &[("search", search), ("case_sensitive", "false")]).await?,
            None => self.ask(&["vms"], &[("search", paged.trim_start()), ("max", &PAGE_SIZE.to_string())]).await?,
        };
        let mut instances = Vec::new();
        for vm in &self.vms(&reply)? {
            let facts = vm::facts(vm).ok_or_else(|| self.client.foreign(&reply))?;
            let is_named = |name: &str| {
                [&facts.name, &facts.hostname]
                    .iter()
                    .any(|own| own.value().is_some_and(|own| own.eq_ignore_ascii_case(name)))
            };
            // A near miss is not worth further requests.
            instances.push(if name.is_none_or(is_named) { self.complete(vm, facts).await? } else { facts });
        }
        // For an ordinary user, page N starts where it should, but holds up to N pages' worth.
        let full_pages = instances.len() / PAGE_SIZE;
        Ok(Page { instances, next: (by_name.is_none() && full_pages > 0).then(|| (number + full_pages).to_string()) })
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
