//! The instance-id file, and the metadata that the User Data feature puts beside it.

use std::sync::Arc;

use serde::Deserialize;

use super::instance::Instance;
use super::parse_id;
use crate::cloud::common::document::Shape;
use crate::cloud::common::instant_source;
use crate::cloud::{CloudContext, Source};
use crate::host::Host;
use crate::model::text::excerpt;
use crate::model::{Answer, Facts, Failure, Known, SourceName, Trust};

pub const PATH: &str = "/etc/qingcloud/instance-id";
const METADATA_PATH: &str = "/etc/qingcloud/userdata/metadata.json";
const METADATA: Shape = Shape::Json(&[
    "instance_id",
    "instance_name",
    "instance_type",
    "zone_id",
    "vxnets.nic_id",
    "vxnets.private_ip",
    "vxnets.ipv6_address",
    "vxnets.role",
]);

pub fn source(context: &CloudContext) -> Arc<dyn Source> {
    let host = context.host.clone();
    instant_source(SourceName::InstanceIdFile, move || read(&host))
}

fn read(host: &Host) -> Result<Answer, Failure> {
    let text = host.text(PATH)?;
    let id = parse_id(&text)
        .ok_or_else(|| Failure::Fatal(format!("{PATH} holds \"{}\", which is no instance id", excerpt(&text))))?;
    let described = host
        .file(METADATA_PATH, METADATA.limit(), |bytes| METADATA.extract(bytes, &[]))
        .and_then(|metadata| describe(&id, &Instance::deserialize(metadata).unwrap_or_default()));
    let local = host.interfaces().unwrap_or_default();
    let unconfirmed = |why| Answer {
        facts: Facts::with_id(id.clone()),
        trust: Trust::MaybeStale,
        incomplete: Some(Failure::Fatal(why)),
    };
    // A host is named after its instance, unless someone has renamed it.
    let id_in_host_name = host.hostname().and_then(|name| parse_id(name.split('.').next()?));
    Ok(match (described, id_in_host_name.filter(|other| *other != id)) {
        (Ok(facts), _) if local.belong_to(&facts) => facts.into(),
        (Ok(facts), _) if local.contradict(&facts) => {
            unconfirmed(format!("{METADATA_PATH} names none of this machine's NICs, as on a clone, and is not used"))
        }
        (_, Some(other)) => unconfirmed(format!("{PATH} says {id}, but the host is named {other}, as on a clone")),
        (Ok(facts), None) => Answer { trust: Trust::Provisional, ..facts.into() },
        (Err(failure), None) => Answer {
            facts: Facts::with_id(id.clone()),
            trust: Trust::Provisional,
            incomplete: Some(failure).filter(|failure| !failure.is_absent()),
        },
    })
}

fn describe(id: &str, metadata: &Instance) -> Result<Facts, Failure> {
    if let Some(other) = metadata.instance_id.get().filter(|other| *other != id) {
        return Err(Failure::Fatal(format!("{METADATA_PATH} describes instance {}, and is not used", excerpt(other))));
    }
    let nics = metadata.own_nics();
    let ips: Vec<_> = nics.iter().flat_map(|nic| nic.addresses.clone()).collect();
    let macs: Vec<_> = nics.iter().filter_map(|nic| nic.mac).collect();
    Ok(Facts {
        name: metadata.instance_name.known(),
        instance_type: metadata.instance_type.known(),
        zone: metadata.zone_id.known(),
        fixed_ips: Known::or_unknown((!ips.is_empty()).then_some(ips)),
        macs: Known::or_unknown((!macs.is_empty()).then_some(macs)),
        ..Facts::with_id(id.to_owned())
    })
}
