//! The parts of cloud.conf that are not credentials.

use crate::config::{CloudConfig, ConfigError};
use crate::model::AddressRules;
use crate::model::text::excerpt;

const REGION: &str = "global.region";
const SEARCH_ORDER: &str = "metadata.search-order";
pub const REQUEST_TIMEOUT: &str = "metadata.request-timeout";
const PUBLIC_NETWORK: &str = "networking.public-network-name";
const INTERNAL_NETWORK: &str = "networking.internal-network-name";
const IPV6_DISABLED: &str = "networking.ipv6-support-disabled";
const SORT_ORDER: &str = "networking.address-sort-order";
pub const PUBLIC_KEYS: &[&str] =
    &[REGION, SEARCH_ORDER, REQUEST_TIMEOUT, PUBLIC_NETWORK, INTERNAL_NETWORK, IPV6_DISABLED, SORT_ORDER];

const DRIVE: &str = "configDrive";
const SERVICE: &str = "metadataService";

pub struct Config {
    pub region: Option<String>,
    pub use_drive: bool,
    pub use_service: bool,
    pub addresses: AddressRules,
    pub warnings: Vec<String>,
}

impl Config {
    pub fn read(file: &CloudConfig) -> Result<Self, ConfigError> {
        // Checked now, though only the API uses it, so that a mistake shows before the day it matters.
        file.duration(REQUEST_TIMEOUT)?;
        let order = file.string(SEARCH_ORDER)?;
        let words: Vec<&str> =
            order.as_deref().map_or(vec![DRIVE, SERVICE], |order| order.split(',').map(str::trim).collect());
        if words.len() > 2 || words.iter().any(|word| ![DRIVE, SERVICE].contains(word)) {
            return Err(file.error(
                SEARCH_ORDER,
                &format!("write {DRIVE}, {SERVICE} or both with a comma between, in exactly this letter case"),
            ));
        }

        let (mut sort_order, mut warnings) = (Vec::new(), Vec::new());
        let cidrs = file.string(SORT_ORDER)?.unwrap_or_default();
        for cidr in cidrs.split(|c: char| c == ',' || c.is_whitespace()).filter(|cidr| !cidr.is_empty()) {
            match cidr.parse() {
                Ok(net) => sort_order.push(net),
                Err(_) => warnings
                    .push(file.error(SORT_ORDER, &format!("\"{}\" is not a CIDR, and is skipped", excerpt(cidr))).0),
            }
        }
        let names = |key| file.list(key).into_iter().filter(|name| !name.is_empty()).collect();
        let addresses = AddressRules {
            public_networks: names(PUBLIC_NETWORK),
            usual_public_network: Some("public"),
            internal_networks: names(INTERNAL_NETWORK),
            ipv6_disabled: file.boolean(IPV6_DISABLED)?,
            sort_order,
            ..AddressRules::default()
        };
        Ok(Self {
            region: file.string(REGION)?,
            use_drive: words.contains(&DRIVE),
            use_service: words.contains(&SERVICE),
            addresses,
            warnings,
        })
    }
}
