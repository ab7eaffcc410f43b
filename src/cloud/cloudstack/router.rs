//! Finding the virtual router, and reading its metadata.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::time::{Instant, timeout, timeout_at};

use super::{leases, metadata, type_is_offering_name};
use crate::cloud::common::document::{Lookup, Shape, folder};
use crate::cloud::common::service_reader::{self, Entry, Role, ServiceReader};
use crate::cloud::{Attempt, CloudContext, Source};
use crate::host::lock;
use crate::model::text::join;
use crate::model::{Answer, Failure, Field, Interfaces, Known, SourceName, parse_uuid};
use crate::net::Service;

/// How long one wave of the search has before the next joins it.
const WAVE: Duration = Duration::from_millis(200);
/// A candidate is on the local network, so one that is silent for this long is asked again later.
const CONNECT_LIMIT: Duration = Duration::from_millis(1200);
const DNS_LIMIT: Duration = Duration::from_secs(2);

const fn entry(path: &'static str, role: Role) -> Entry {
    Entry { path, shape: Shape::Text, role, only_for: &[] }
}

const NAMES: &[Field] = &[Field::Name, Field::Hostname, Field::NodeName];
const ENTRIES: [Entry; 6] = [
    entry("latest/meta-data/instance-id", Role::Identifies),
    Entry { only_for: &[Field::InstanceType], ..entry("latest/meta-data/service-offering", Role::Changes) },
    entry("latest/meta-data/availability-zone", Role::Changes),
    entry("latest/meta-data/vm-id", Role::Stays),
    Entry { only_for: NAMES, ..entry("latest/meta-data/local-hostname", Role::Stays) },
    entry("latest/meta-data/local-ipv4", Role::Stays),
];
const HOST_ENTRY: Entry = entry("latest/meta-data/hypervisor-host-name", Role::Changes);

pub fn source(context: &CloudContext) -> Arc<dyn Source> {
    let named = context.settings.metadata_url.clone().map(|url| Arc::new(Candidate::new(context, url.into())));
    Arc::new(Router { context: context.clone(), found: Mutex::new(named), tried: Mutex::default() })
}

struct Candidate {
    service: Service,
    reader: ServiceReader,
}

impl Candidate {
    fn new(context: &CloudContext, service: Service) -> Self {
        let entries = ENTRIES.into_iter().chain(context.settings.node.host_label.then_some(HOST_ENTRY));
        Self { service, reader: ServiceReader::new(entries.collect()).rereading_empty() }
    }

    async fn ask(&self, context: &CloudContext, attempt: &Attempt) -> Result<Answer, Failure> {
        let incomplete = self.reader.fetch(context, &self.service, attempt).await?;
        self.answer(context, incomplete.clone()).map_err(|why| {
            incomplete.unwrap_or_else(|| {
                self.reader.forget();
                Failure::retry(format!("{} does not answer as a virtual router does: {why}", self.service.base))
            })
        })
    }

    fn answer(&self, context: &CloudContext, incomplete: Option<Failure>) -> Result<Answer, &'static str> {
        let keys = folder(&self.reader.documents().unwrap_or_default(), "latest/meta-data/", "");
        let (Some(instance_id), Some(vm_id)) = (keys.text("instance-id"), keys.text("vm-id")) else {
            return Err("it has no vm-id");
        };
        let is_internal_name = instance_id.starts_with("i-") && vm_id.bytes().all(|b| b.is_ascii_digit());
        if parse_uuid(vm_id).is_none() && !is_internal_name {
            return Err("its vm-id is no id");
        } else if ["availability-zone", "local-ipv4"].iter().any(|key| keys.text(key) == Some(vm_id)) {
            return Err("it gives the same text for every key");
        }
        let mut facts = metadata::facts(&keys, !type_is_offering_name(context))?;
        if context.settings.node.host_label && incomplete.is_none() && facts.host_id.is_unknown() {
            facts.host_id = Known::Nothing;
        }
        Ok(Answer { facts, trust: service_reader::trust(context), incomplete })
    }
}

struct Router {
    context: CloudContext,
    found: Mutex<Option<Arc<Candidate>>>,
    /// Kept between attempts, so that none is asked twice for what it has answered.
    tried: Mutex<BTreeMap<Ipv4Addr, Arc<Candidate>>>,
}

enum Event {
    Suggested(Result<Vec<Ipv4Addr>, Failure>),
    Asked(Arc<Candidate>, Box<Result<Answer, Failure>>),
}

type Task<'a> = BoxFuture<'a, Event>;

fn suggest<'a>(addresses: &[Ipv4Addr]) -> Task<'a> {
    Box::pin(std::future::ready(Event::Suggested(Ok(addresses.to_vec()))))
}

fn only_ipv4(addresses: impl IntoIterator<Item = IpAddr>) -> Vec<Ipv4Addr> {
    addresses
        .into_iter()
        .filter_map(|ip| if let IpAddr::V4(ip) = ip { Some(ip) } else { None })
        .filter(|ip| !ip.is_unspecified())
        .collect()
}

impl Router {
    /// The likeliest lease; then the other leases, the DNS name and DHCP; last the gateways.
    fn waves<'a>(&'a self, local: &'a Interfaces) -> [Vec<Task<'a>>; 3] {
        let CloudContext { host, net, .. } = &self.context;
        let leased = leases::servers(host, local);
        let gateways = |on: Option<&str>| {
            only_ipv4(
                local
                    .default_routes
                    .iter()
                    .filter(|route| on.is_none_or(|name| name == route.interface))
                    .map(|route| route.gateway),
            )
        };

        let mut second = vec![suggest(&leased)];
        second.push(Box::pin(async move {
            let found = timeout(DNS_LIMIT, net.resolve_name("data-server.")).await;
            Event::Suggested(
                found
                    .unwrap_or_else(|_| Err(Failure::Unreachable("the name data-server. does not resolve".into())))
                    .map(only_ipv4),
            )
        }));
        for link in local.uplinks() {
            let likely = gateways(Some(&link.name));
            second.push(Box::pin(async move {
                Event::Suggested(net.dhcp_server(link, &likely).await.map(|server| vec![server]))
            }));
        }
        [vec![suggest(&leased[..leased.len().min(1)])], second, vec![suggest(&gateways(None))]]
    }

    fn ask<'a>(&'a self, address: Ipv4Addr, attempt: &'a Attempt) -> Task<'a> {
        let new = || {
            Arc::new(Candidate::new(
                &self.context,
                Service { connect_limit: Some(CONNECT_LIMIT), ..Service::at(address) },
            ))
        };
        let candidate = lock(&self.tried).entry(address).or_insert_with(new).clone();
        Box::pin(async move {
            let result = candidate.ask(&self.context, attempt).await;
            Event::Asked(candidate, Box::new(result))
        })
    }

    async fn search(&self, attempt: &Attempt) -> Result<Answer, Failure> {
        let local = self.context.host.interfaces()?;
        let mut waves = self.waves(&local).into_iter();
        let (mut running, mut asked, mut failures, mut partial) =
            (FuturesUnordered::new(), Vec::new(), Vec::new(), None);
        let mut next_wave = Instant::now();
        loop {
            match timeout_at(next_wave, running.next()).await.ok().flatten() {
                None => match waves.next() {
                    Some(wave) => {
                        running.extend(wave);
                        next_wave = Instant::now() + WAVE;
                    }
                    None if running.is_empty() => return partial.ok_or_else(|| not_found(failures)),
                    None => next_wave += DNS_LIMIT,
                },
                Some(Event::Suggested(Err(failure))) => failures.push(failure),
                Some(Event::Suggested(Ok(addresses))) => {
                    for address in addresses
                        .into_iter()
                        .filter(|ip| !(ip.is_unspecified() || ip.is_broadcast() || ip.is_multicast()))
                    {
                        if !asked.contains(&address) {
                            asked.push(address);
                            running.push(self.ask(address, attempt));
                        }
                    }
                }
                Some(Event::Asked(candidate, result)) => match *result {
                    Err(failure) => failures.push(failure),
                    // Another VM's router, heard through NAT, must not end the search for our own.
                    Ok(answer)
                        if answer.incomplete.is_some() || !self.context.host.interfaces()?.belong_to(&answer.facts) =>
                    {
                        partial = partial.or(Some(answer))
                    }
                    Ok(answer) => {
                        *lock(&self.found) = Some(candidate);
                        return Ok(answer);
                    }
                },
            }
        }
    }
}

fn not_found(mut failures: Vec<Failure>) -> Failure {
    failures.sort_by_key(Failure::to_string);
    let why =
        format!("no virtual router was found ({}); set metadata-url if you know its address", join(&failures, "; "));
    if failures.iter().any(|failure| matches!(failure, Failure::Retry { .. })) {
        Failure::retry(why)
    } else {
        Failure::Unreachable(why)
    }
}

#[async_trait]
impl Source for Router {
    fn name(&self) -> SourceName {
        SourceName::MetadataService
    }

    async fn read(&self, attempt: &Attempt) -> Result<Answer, Failure> {
        self.context.net.may_read_network()?;
        let Some(router) = lock(&self.found).clone() else { return self.search(attempt).await };
        let result = router.ask(&self.context, attempt).await;
        if result.is_err() && self.context.settings.metadata_url.is_none() {
            // A router that was replaced may have another address.
            *lock(&self.found) = None;
        }
        result
    }

    fn so_far(&self, attempt: &Attempt) -> Option<Answer> {
        let candidates: Vec<_> = lock(&self.found).iter().chain(lock(&self.tried).values()).cloned().collect();
        candidates
            .iter()
            .filter(|candidate| candidate.reader.is_from(attempt))
            .find_map(|candidate| candidate.answer(&self.context, Some(Failure::silent())).ok())
    }
}
