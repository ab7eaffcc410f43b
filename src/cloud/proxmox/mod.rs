//! Proxmox VE. A guest knows only its firmware's UUID: there is no metadata service, and two VMs can share the
//! id on a cloud-init drive.

mod api;
mod config;

use std::sync::Arc;

use super::common::cloud_init::Reader;
use super::common::dmi::{self, mark};
use super::common::{instant_source, last_part};
use super::{Cloud, CloudContext, ConfigFile, Marks, Provider, Source};
use crate::config::ConfigError;
use crate::model::{Conventions, Facts, Known, SourceName, parse_uuid};

const UEFI_VENDOR: &str = "Proxmox distribution of EDK II";

pub static CLOUD: Cloud = Cloud {
    name: "proxmox",
    marks: Marks {
        summary: "Proxmox's UEFI firmware in DMI, clusters: in the cloud config",
        // With SeaBIOS, a guest looks like any other under QEMU.
        firmware: |dmi| mark("firmware's vendor", &dmi.bios_vendor, &[UEFI_VENDOR]),
        ..Marks::NONE
    },
    config: ConfigFile {
        marks: &["global.clusters"],
        public: &[],
        paths: &["/etc/proxmox/config.yaml"],
        may_be_yaml: true,
    },
    parse_id: parse_uuid,
    id_shape: "a UUID",
    // `proxmox://REGION/VMID` holds no UUID. The API gives it as each VM's other provider ID.
    parse_provider_id: |text| parse_uuid(last_part(text, &["proxmox"])?),
    is_other_provider_id,
    configure,
    api: api::connect,
    credentials: "clusters: in the cloud config or /etc/proxmox/config.yaml",
};

fn is_other_provider_id(text: &str) -> bool {
    let place = text.strip_prefix("proxmox://").and_then(|rest| rest.split_once('/'));
    place.is_some_and(|(_, vmid)| vmid.parse::<u32>().is_ok())
}

fn configure(context: &CloudContext) -> Result<Provider, ConfigError> {
    Ok(Provider {
        sources: vec![firmware(context), Reader::hostname_only(context)],
        overrides: Facts::default(),
        conventions: Conventions {
            cloud: CLOUD.name,
            provider_id_format: "proxmox://{id}",
            addresses_come_from_guest: true,
            ..Conventions::default()
        },
        warnings: Vec::new(),
    })
}

fn firmware(context: &CloudContext) -> Arc<dyn Source> {
    let context = context.clone();
    instant_source(SourceName::Dmi, move || {
        let mut answer = dmi::qemu_guest(&context, &CLOUD)?;
        answer.facts.instance_type = Known::text(dmi::sku(&context.host).filter(|sku| is_type_name(sku)));
        Ok(answer)
    })
}

/// Which SKUs Proxmox's cloud controller takes as the instance type.
fn is_type_name(sku: &str) -> bool {
    !sku.is_empty() && sku.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}
