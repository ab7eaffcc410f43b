//! oVirt and Red Hat Virtualization. There is no metadata service, and the config drive's id and zone are made up.

mod api;

use serde_json::Value;

use super::common::cloud_init::Reader;
use super::common::dmi::{self, mark};
use super::common::document::{Lookup, Shape, document};
use super::common::drive_source::{self, META_DATA, meta_data};
use super::common::{instant_source, last_part};
use super::{Cloud, CloudContext, ConfigFile, Marks, Provider};
use crate::config::ConfigError;
use crate::model::{Conventions, Facts, Known, SourceName, parse_uuid};

pub static CLOUD: Cloud = Cloud {
    name: "ovirt",
    marks: Marks {
        summary: "oVirt or RHV in DMI, a config-2 drive made by its engine, [connection] in the cloud config",
        // The vendor "Red Hat" proves nothing: plain KVM has it too.
        firmware: |dmi| {
            mark("vendor", &dmi.vendor, &["oVirt"])
                .or_else(|| mark("product family", &dmi.family, &["oVirt", "RHV"]))
                .or_else(|| mark("product name", &dmi.product, &["oVirt Node", "RHEV Hypervisor"]))
        },
        drive_files: &[META_DATA],
        wrote_drive: |drive| is_the_engines(&meta_data(drive)),
        wrote_drive_copy: is_the_engines,
        ..Marks::NONE
    },
    config: ConfigFile { marks: &["connection.uri"], public: &[], paths: &[], may_be_yaml: false },
    parse_id: parse_uuid,
    id_shape: "a UUID",
    parse_provider_id: |text| parse_uuid(last_part(text, &["ovirt", "ovirt-cloud-provider"])?),
    is_other_provider_id: |_| false,
    configure,
    api: api::connect,
    credentials: "[connection] in the cloud config",
};

fn is_the_engines(meta: &Value) -> bool {
    meta.at("launch_index").is_string() && meta.text("meta.dsmode").is_some()
}

fn configure(context: &CloudContext) -> Result<Provider, ConfigError> {
    // The host name is the only right value on the drive.
    let drive = drive_source::source(context, vec![(META_DATA.into(), Shape::Json(&["hostname"]))], |files| {
        Ok(Facts { hostname: Known::text(document(files, META_DATA).text("hostname")), ..Facts::default() })
    });
    let for_firmware = context.clone();
    let firmware = instant_source(SourceName::Dmi, move || dmi::qemu_guest(&for_firmware, &CLOUD));
    Ok(Provider {
        sources: vec![firmware, Reader::hostname_only(context), drive],
        overrides: Facts::default(),
        conventions: Conventions {
            cloud: CLOUD.name,
            provider_id_format: "ovirt://{id}",
            addresses_come_from_guest: true,
            ..Conventions::default()
        },
        warnings: Vec::new(),
    })
}
