//! What the firmware says.

use std::sync::Arc;

use super::instant_source;
use crate::cloud::{self, Cloud, CloudContext, Source};
use crate::host::Host;
use crate::model::text::excerpt;
use crate::model::{Answer, Facts, Failure, SourceName, Trust, parse_uuid};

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

/// The firmware's UUID as the id, on a cloud whose guests may look like any others under QEMU. A cluster's cloud
/// config and settings may be on its other machines too, so unless the firmware names the cloud, the id is provisional.
pub fn qemu_guest(context: &CloudContext, cloud: &Cloud) -> Result<Answer, Failure> {
    let dmi = Dmi::read(&context.host);
    let is_named = |cloud: &Cloud| (cloud.marks.firmware)(&dmi).is_some();
    let is_qemu = ["QEMU", "Red Hat"].contains(&dmi.vendor.as_str())
        || ["SeaBIOS", "EDK II", "OVMF"].iter().any(|word| dmi.bios_vendor.contains(word));
    let says_nothing = dmi.vendor.is_empty() && context.settings.provider.is_some();
    let trust = match cloud::ALL.into_iter().find(|other| is_named(other)) {
        _ if is_named(cloud) => Trust::Direct,
        Some(other) => {
            return Err(Failure::Absent(format!(
                "the firmware is {}'s, so its UUID is no id on {}",
                other.name, cloud.name
            )));
        }
        None if is_qemu || says_nothing => Trust::Provisional,
        None => return Err(Failure::Absent("the firmware is not QEMU's, so its UUID is no VM's id".into())),
    };
    Ok(Answer { trust, ..Facts::with_id(machine_uuid(&context.host)?).into() })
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
