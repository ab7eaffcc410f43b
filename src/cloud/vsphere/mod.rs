//! VMware vSphere. A guest knows only its firmware's UUID, which is all that its provider ID needs.

mod addresses;
mod api;
mod config;
mod secrets;

use super::common::cloud_init::Reader;
use super::common::dmi::{self, mark};
use super::common::{instant_source, last_part};
use super::{Cloud, CloudContext, ConfigFile, Marks, Provider};
use crate::config::ConfigError;
use crate::host::Host;
use crate::model::text::excerpt;
use crate::model::{Conventions, Facts, Failure, SourceName, parse_uuid, same_uuid};
use addresses::{INTERNAL_NETWORK, INTERNAL_SUBNETS, NOT_INTERNAL, NodeRules};

const SERIAL_FILE: &str = "/sys/class/dmi/id/product_serial";

pub static CLOUD: Cloud = Cloud {
    name: "vsphere",
    marks: Marks {
        summary: "VMware's firmware in DMI, with a vCenter in the cloud config or with provider = vsphere",
        // CloudStack's and OpenStack's guests on ESXi have it too.
        shared_firmware: Some(|dmi| mark("vendor", &dmi.vendor, &["VMware, Inc."])),
        ..Marks::NONE
    },
    config: ConfigFile {
        marks: &["global.server", "global.vcenter", "virtualcenter."],
        public: [INTERNAL_SUBNETS, NOT_INTERNAL, INTERNAL_NETWORK].as_flattened(),
        paths: &["/etc/kubernetes/vsphere.conf", "/etc/cloud/vsphere.conf"],
        may_be_yaml: true,
    },
    parse_id: parse_uuid,
    id_shape: "a UUID",
    parse_provider_id: |text| parse_uuid(last_part(text, &["vsphere"])?),
    is_other_provider_id: |_| false,
    configure,
    api: api::connect,
    credentials: "vcenter: or [VirtualCenter] in the cloud config, /etc/kubernetes/vsphere.conf or /etc/cloud/vsphere.conf",
};

fn configure(context: &CloudContext) -> Result<Provider, ConfigError> {
    let host = context.host.clone();
    let firmware = instant_source(SourceName::Dmi, move || Ok(Facts::with_id(bios_uuid(&host)?).into()));
    Ok(Provider {
        sources: vec![firmware, Reader::hostname_only(context)],
        overrides: Facts::default(),
        conventions: Conventions {
            cloud: CLOUD.name,
            provider_id_format: "vsphere://{id}",
            addresses: NodeRules::read(&context.config)?.for_node_ip(),
            addresses_come_from_guest: true,
            ..Conventions::default()
        },
        warnings: Vec::new(),
    })
}

/// From the serial number, since `product_uuid` has either byte order.
fn bios_uuid(host: &Host) -> Result<String, Failure> {
    let serial = host.text(SERIAL_FILE)?;
    let Some(spaced) = serial.strip_prefix("VMware-") else {
        return Err(Failure::Absent("the serial number is not VMware's, so it is no VM's id".into()));
    };
    let digits = spaced.replace([' ', '-'], "");
    let fields = [0..8, 8..12, 12..16, 16..20, 20..digits.len()].map(|field| digits.get(field).unwrap_or_default());
    let id = parse_uuid(&fields.join("-")).ok_or_else(|| {
        Failure::Fatal(format!("{SERIAL_FILE} holds \"{}\", which is no VM's UUID; set instance-id", excerpt(&serial)))
    })?;
    match dmi::machine_uuid(host) {
        Ok(uuid) if !same_uuid(&id, &uuid) => Err(Failure::Fatal(format!(
            "the serial number gives the UUID {id}, but the firmware's UUID is {uuid}; set instance-id"
        ))),
        _ => Ok(id),
    }
}
