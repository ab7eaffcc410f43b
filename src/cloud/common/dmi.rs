//! What the firmware says.

use std::sync::Arc;

use super::instant_source;
use crate::cloud::Source;
use crate::host::Host;
use crate::model::text::excerpt;
use crate::model::{Facts, Failure, SourceName, parse_uuid};

const FOLDER: &str = "/sys/class/dmi/id";

/// The strings that can name a cloud. Each is empty when it cannot be read.
#[derive(Debug, Clone, Default)]
pub struct Dmi {
    pub vendor: String,
    pub product: String,
    pub family: String,
    pub asset_tag: String,
    pub bios_vendor: String,
}

impl Dmi {
    pub fn read(host: &Host) -> Self {
        let text = |name| host.text(&format!("{FOLDER}/{name}")).unwrap_or_default();
        Self {
            vendor: text("sys_vendor"),
            product: text("product_name"),
            family: text("product_family"),
            asset_tag: text("chassis_asset_tag"),
            bios_vendor: text("bios_vendor"),
        }
    }
}

/// `the product name is "…"`, if `value` is among `known`.
pub fn mark(what: &str, value: &str, known: &[&str]) -> Option<String> {
    known.contains(&value).then(|| format!("the {what} is \"{value}\""))
}

pub fn sku(host: &Host) -> Option<String> {
    host.text(&format!("{FOLDER}/product_sku")).ok()
}

/// This machine's own UUID, which only root may read.
pub fn machine_uuid(host: &Host) -> Result<String, Failure> {
    let path = format!("{FOLDER}/product_uuid");
    let text = host.text(&path)?;
    parse_uuid(&text)
        .ok_or_else(|| Failure::Fatal(format!("{path} holds \"{}\", which is no machine's UUID", excerpt(&text))))
}

/// The firmware's UUID as the instance id, if `is_instance_id` accepts the product name.
pub fn source(host: &Arc<Host>, is_instance_id: impl Fn(&str) -> bool + Send + Sync + 'static) -> Arc<dyn Source> {
    let host = host.clone();
    instant_source(SourceName::Dmi, move || {
        if !is_instance_id(&host.text(&format!("{FOLDER}/product_name")).unwrap_or_default()) {
            return Err(Failure::Absent(
                "the product name is not this cloud's, so the firmware's UUID may not be the instance id".into(),
            ));
        }
        Ok(Facts::with_id(machine_uuid(&host)?).into())
    })
}
