//! Nova's metadata service.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;

use super::metadata::{self, META_FIELDS, NETWORK_DATA, NETWORK_FIELDS};
use crate::cloud::common::document::{Shape, document, folder};
use crate::cloud::common::drive_source::META_DATA;
use crate::cloud::common::service_reader::{self, Entry, Role, ServiceReader};
use crate::cloud::{Attempt, CloudContext, Source};
use crate::model::{Answer, Failure, Field, LocalAddress, Scope, SourceName};
use crate::net::Service;

const IPV4: Ipv4Addr = Ipv4Addr::new(169, 254, 169, 254);
const IPV6: Ipv6Addr = Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0xa9fe, 0xa9fe);

/// Most requests have ended by then, and those need not watch the interfaces.
const WATCH_LINKS_AFTER: Duration = Duration::from_millis(200);

const fn leaf(path: &'static str, role: Role, only_for: &'static [Field]) -> Entry {
    Entry { path, shape: Shape::Text, role, only_for }
}

/// Five requests at most, since Neutron may allow only ten in ten seconds, shared with cloud-init.
const ENTRIES: [Entry; 5] = [
    Entry { path: META_DATA, shape: Shape::Json(META_FIELDS), role: Role::Identifies, only_for: &[] },
    leaf("latest/meta-data/instance-type", Role::Changes, &[Field::InstanceType]),
    leaf("latest/meta-data/public-ipv4", Role::Changes, Scope::ADDRESSES),
    leaf("latest/meta-data/local-ipv4", Role::Stays, Scope::ADDRESSES),
    Entry { path: NETWORK_DATA, shape: Shape::Json(NETWORK_FIELDS), role: Role::Stays, only_for: Scope::ADDRESSES },
];

pub fn source(context: &CloudContext) -> Arc<dyn Source> {
    Arc::new(MetadataService { context: context.clone(), reader: ServiceReader::new(ENTRIES.into()) })
}

struct MetadataService {
    context: CloudContext,
    reader: ServiceReader,
}

impl MetadataService {
    fn service(&self) -> Service {
        if let Some(url) = &self.context.settings.metadata_url {
            return url.clone().into();
        }
        let local = self.context.host.interfaces().unwrap_or_default();
        let can_send = |address: &LocalAddress| address.ip().is_ipv6() && !address.unstable;
        let with_ipv6 = local.uplinks().into_iter().filter(|link| link.addresses.iter().any(can_send));
        let also_at = with_ipv6.map(|link| SocketAddr::V6(SocketAddrV6::new(IPV6, 80, 0, link.index))).collect();
        Service { also_at, ..Service::at(IPV4) }
    }

    /// Ends when there is a new link to try, while the addresses of `tried` are silent.
    async fn new_link(&self, tried: &Service, attempt: &Attempt) {
        tokio::time::sleep(WATCH_LINKS_AFTER).await;
        let mut changes = pin!(self.context.host.interface_changes());
        while attempt.requests.is_answering() || self.service().also_at.iter().all(|at| tried.also_at.contains(at)) {
            changes.next().await;
        }
    }

    fn answer(&self, incomplete: Option<Failure>) -> Result<Answer, &'static str> {
        let read = self.reader.documents().unwrap_or_default();
        let facts = metadata::facts(
            metadata::parse(document(&read, META_DATA)),
            document(&read, NETWORK_DATA),
            &folder(&read, "latest/meta-data/", ""),
        )?;
        Ok(Answer { facts, trust: service_reader::trust(&self.context), incomplete })
    }
}

#[async_trait]
impl Source for MetadataService {
    fn name(&self) -> SourceName {
        SourceName::MetadataService
    }

    async fn read(&self, attempt: &Attempt) -> Result<Answer, Failure> {
        self.context.net.may_read_network()?;
        let mut service = self.service();
        let incomplete = loop {
            tokio::select! {
                fetched = self.reader.fetch(&self.context, &service, attempt) => break fetched?,
                () = self.new_link(&service, attempt) => {}
            }
            service = self.service();
        };
        self.answer(incomplete).map_err(|why| {
            self.reader.forget();
            Failure::retry(format!("{}: {why}", service.base))
        })
    }

    fn so_far(&self, _: &Attempt) -> Option<Answer> {
        self.answer(Some(Failure::silent())).ok()
    }
}
