//! Apache CloudStack.

mod api;
pub mod leases;
mod local;
mod metadata;
mod router;

use super::common::{dmi, last_part};
use super::{Cloud, CloudContext, ConfigFile, Marks, Provider};
use crate::config::{ApiMode, ConfigError};
use crate::model::text::excerpt;
use crate::model::{Conventions, Facts, Known, parse_uuid};

const API_URL: &str = "global.api-url";
const ZONE: &str = "global.zone";
const REGION: &str = "global.region";

pub static CLOUD: Cloud = Cloud {
    name: "cloudstack",
    marks: Marks {
        summary: "\"CloudStack\" in DMI, a config-2 drive with a cloudstack folder, cloud-init's datasource, api-url in the cloud config",
        firmware: |dmi| is_product(&dmi.product).then(|| format!("the product name is \"{}\"", excerpt(&dmi.product))),
        drive_files: &local::DRIVE_MARKS,
        wrote_drive: |drive| local::DRIVE_MARKS.iter().any(|path| drive.file(path).is_some()),
        datasource: Some("cloudstack"),
        ..Marks::NONE
    },
    config: ConfigFile { marks: &[API_URL], public: &[ZONE, REGION], paths: &[], may_be_yaml: false },
    parse_id: parse_uuid,
    id_shape: "a UUID",
    parse_provider_id: |text| parse_uuid(last_part(text, &["cloudstack", "external-cloudstack"])?),
    is_other_provider_id: |_| false,
    configure,
    api: api::connect,
    credentials: "api-url, api-key and secret-key in the cloud config",
};

/// Only KVM guests have this. On VMware and Xen the firmware's UUID is the hypervisor's own.
fn is_product(product: &str) -> bool {
    product.starts_with("CloudStack")
}

/// An offering has a display text, which the router gives, and a name. A label must never switch between them.
fn type_is_offering_name(context: &CloudContext) -> bool {
    context.settings.api == ApiMode::Always
}

fn configure(context: &CloudContext) -> Result<Provider, ConfigError> {
    Ok(Provider {
        sources: vec![
            dmi::source(&context.host, is_product),
            local::cloud_init(context),
            local::drive(context),
            router::source(context),
        ],
        overrides: Facts {
            zone: Known::text(context.config.string(ZONE)?),
            region: Known::text(context.config.string(REGION)?),
            ..Facts::default()
        },
        conventions: Conventions {
            cloud: CLOUD.name,
            provider_id_format: "cloudstack:///{id}",
            region_is_zone: true,
            cloud_init_is_fresh: true,
            // A live resize sends the router nothing.
            metadata_misses_changes: context.config.has(API_URL) && context.settings.api != ApiMode::Never,
            type_spelling: Some(if type_is_offering_name(context) { "name" } else { "display-text" }),
            ..Conventions::default()
        },
        warnings: Vec::new(),
    })
}
