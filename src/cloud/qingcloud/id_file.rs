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
    Ok(match described {
        Ok(facts) if is_another_machines(host, &facts) => {
            let why = format!("{METADATA_PATH} names none of this machine's NICs, as on a clone, and is not used");
            Answer { facts: Facts::with_id(id), trust: Trust::MaybeStale, incomplete: Some(Failure::Fatal(why)) }
        }
        Ok(facts) => facts.into(),
        Err(failure) => {
            Answer { incomplete: Some(failure).filter(|failure| !failure.is_absent()), ..Facts::with_id(id).into() }
        }
    })
}

fn is_another_machines(host: &Host, facts: &Facts) -> bool {
    !facts.macs.items().is_empty()
        && host.interfaces().is_ok_and(|local| !local.uplinks().is_empty() && !local.belong_to(facts))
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
