//! Nova's metadata service.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::sync::Arc;

use async_trait::async_trait;

use super::metadata::{self, META_FIELDS, NETWORK_DATA, NETWORK_FIELDS};
use crate::cloud::common::document::{Shape, document, folder};
use crate::cloud::common::drive_source::META_DATA;
use crate::cloud::common::leaves::{self, Leaf, LeafReader, Role};
use crate::cloud::{Setup, Source, Visit};
use crate::model::{Answer, Failure, SourceName};
use crate::world::Service;

const IPV4: Ipv4Addr = Ipv4Addr::new(169, 254, 169, 254);
const IPV6: Ipv6Addr = Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0xa9fe, 0xa9fe);

/// Five requests, since Neutron may allow only ten in ten seconds, shared with cloud-init.
const LEAVES: [Leaf; 5] = [
    Leaf { path: META_DATA, shape: Shape::Json(META_FIELDS), role: Role::Identifies },
    Leaf { path: "latest/meta-data/instance-type", shape: Shape::Text, role: Role::Changes },
    Leaf { path: "latest/meta-data/public-ipv4", shape: Shape::Text, role: Role::Changes },
    Leaf { path: "latest/meta-data/local-ipv4", shape: Shape::Text, role: Role::Stays },
    Leaf { path: NETWORK_DATA, shape: Shape::Json(NETWORK_FIELDS), role: Role::Stays },
];

pub fn source(setup: &Setup) -> Arc<dyn Source> {
    Arc::new(MetadataService { setup: setup.clone(), reader: LeafReader::new(LEAVES.into()) })
}

struct MetadataService {
    setup: Setup,
    reader: LeafReader,
}

impl MetadataService {
    fn service(&self) -> Service {
        if let Some(url) = &self.setup.settings.metadata_url {
            return url.clone().into();
        }
        let local = self.setup.world.interfaces().unwrap_or_default();
        let with_ipv6 =
            local.uplinks().into_iter().filter(|link| link.addresses.iter().any(|address| address.ip().is_ipv6()));
        let also_at = with_ipv6.map(|link| SocketAddr::V6(SocketAddrV6::new(IPV6, 80, 0, link.index))).collect();
        Service { also_at, ..Service::at(IPV4) }
    }

    fn answer(&self, gap: Option<Failure>) -> Result<Answer, &'static str> {
        let read = self.reader.documents().unwrap_or_default();
        let facts = metadata::facts(
            document(&read, META_DATA),
            document(&read, NETWORK_DATA),
            &folder(&read, "latest/meta-data/", ""),
        )?;
        Ok(Answer { facts, trust: leaves::trust(&self.setup), gap })
    }
}

#[async_trait]
impl Source for MetadataService {
    fn name(&self) -> SourceName {
        SourceName::MetadataService
    }

    async fn read(&self, visit: &Visit) -> Result<Answer, Failure> {
        self.setup.world.may_read_network()?;
        let service = self.service();
        let gap = self.reader.fetch(&self.setup, &service, visit).await?;
        self.answer(gap).map_err(|why| {
            self.reader.forget();
            Failure::retry(format!("{}: {why}", service.base))
        })
    }

    fn so_far(&self, _: &Visit) -> Option<Answer> {
        self.answer(Some(Failure::silent())).ok()
    }
}
