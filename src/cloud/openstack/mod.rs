//! OpenStack.

mod api;
mod config;
mod local;
mod metadata;
mod service;

use super::common::dmi::{self, mark};
use super::common::drive_source::{META_DATA, meta_data};
use super::common::last_part;
use super::{Cloud, CloudContext, ConfigFile, Marks, Provider};
use crate::config::ConfigError;
use crate::model::{Conventions, Facts, Failure, Known, parse_uuid};

const PRODUCTS: [&str; 2] = ["OpenStack Nova", "OpenStack Compute"];
const ASSET_TAGS: [&str; 6] =
    [PRODUCTS[0], PRODUCTS[1], "OpenTelekomCloud", "SAP CCloud VM", "HUAWEICLOUD", "Samsung Cloud Platform"];

pub static CLOUD: Cloud = Cloud {
    name: "openstack",
    marks: Marks {
        summary: "\"OpenStack Nova\" or a known asset tag in DMI, a config-2 drive made by Nova, cloud-init's datasource, auth-url in the cloud config",
        shared_firmware: None,
        firmware: |dmi| {
            mark("product name", &dmi.product, &PRODUCTS).or_else(|| mark("asset tag", &dmi.asset_tag, &ASSET_TAGS))
        },
        drive_files: &[META_DATA, local::EC2_TREE],
        wrote_drive: |drive| metadata::is_novas(&meta_data(drive)) || drive.file(local::EC2_TREE).is_some(),
        wrote_drive_copy: metadata::is_novas,
        datasource: Some("openstack"),
        files: &[],
    },
    config: ConfigFile {
        marks: &["global.auth-url", "global.use-clouds"],
        public: config::PUBLIC_KEYS,
        paths: &[],
        may_be_yaml: false,
    },
    parse_id: parse_uuid,
    id_shape: "a UUID",
    // OpenStack's controller also takes `/ID` alone.
    parse_provider_id: |text| parse_uuid(last_part(text, &["openstack"]).or(text.strip_prefix('/'))?),
    is_other_provider_id: |_| false,
    configure,
    api: api::connect,
    credentials: "[Global] in the cloud config, OS_* variables or clouds.yaml",
};

fn configure(context: &CloudContext) -> Result<Provider, ConfigError> {
    let mut config = config::Config::read(&context.config)?;
    if config.region.is_none() && context.settings.region.is_none() {
        match api::region_beside_credentials(context) {
            Ok(region) => config.region = region,
            Err(Failure::Absent(_)) => {}
            // Local sources may well suffice, so broken credentials do not end the run.
            Err(failure) => config.warnings.push(format!("the region is not known: {failure}")),
        }
    }
    let mut sources =
        vec![dmi::source(&context.host, |product| PRODUCTS.contains(&product)), local::cloud_init(context)];
    if config.use_drive || context.settings.config_drive.is_some() {
        sources.push(local::drive(context));
    }
    if config.use_service || context.settings.metadata_url.is_some() {
        sources.push(service::source(context));
    }
    Ok(Provider {
        sources,
        overrides: Facts { region: Known::text(config.region), ..Facts::default() },
        conventions: Conventions {
            cloud: CLOUD.name,
            provider_id_format: "openstack:///{id}",
            addresses: config.addresses,
            ..Conventions::default()
        },
        warnings: config.warnings,
    })
}
