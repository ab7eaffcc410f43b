//! Finding Nova in Keystone's catalog.

use std::collections::BTreeSet;

use strum::{Display, EnumIter, EnumString, IntoEnumIterator};
use url::Url;

use super::options::{Given, Key, Options};
use crate::cloud::CloudContext;
use crate::cloud::common::lenient::{List, Text, lenient_structs};
use crate::config::ConfigError;
use crate::model::text::{excerpt, join};

#[derive(Clone, Copy, PartialEq, Display, EnumIter, EnumString)]
#[strum(serialize_all = "lowercase")]
enum Interface {
    Public,
    Internal,
    Admin,
}

lenient_structs! {
    pub struct Service { r#type: Text, endpoints: List<Entry> }

    /// Keystone v3 lists one for each interface, and v2.0 one for all three.
    struct Entry {
        region_id: Text,
        region: Text,
        interface: Text,
        url: Text,
        #[serde(rename = "publicURL")] public_url: Text,
        #[serde(rename = "internalURL")] internal_url: Text,
        #[serde(rename = "adminURL")] admin_url: Text,
    }
}

/// Which of the catalog's compute endpoints is wanted.
pub struct Wanted {
    interface: Interface,
    region: Option<Given>,
    /// The `region` setting. It may be only a label's value, so it counts if the catalog has it.
    preferred_region: Option<String>,
    region_advice: String,
    interface_advice: String,
    project_advice: String,
}

pub struct Endpoint {
    pub url: Url,
    pub region: String,
}

impl Wanted {
    pub fn read(options: &Options, context: &CloudContext) -> Result<Self, ConfigError> {
        let parse = |given: &Given| {
            let known = given.text.to_ascii_lowercase().trim_end_matches("url").parse();
            known.map_err(|_| given.error("write public, internal or admin"))
        };
        Ok(Self {
            interface: options.get(Key::OsEndpointType).map_or(Ok(Interface::Public), parse)?,
            region: options.get(Key::Region).cloned(),
            preferred_region: context.settings.region.clone(),
            region_advice: options.advice(context, Key::Region),
            interface_advice: options.advice(context, Key::OsEndpointType),
            project_advice: options.advice(context, Key::TenantId),
        })
    }

    /// `services` is the catalog of either version of Keystone.
    pub fn find(&self, services: &[Service]) -> Result<Endpoint, String> {
        if services.is_empty() {
            return Err(format!("its token has no catalog, as when no project is named; {}", self.project_advice));
        }
        let compute = services.iter().filter(|service| service.r#type.get() == Some("compute"));
        let mut endpoints: Vec<&Entry> = compute.flat_map(|service| service.endpoints.iter()).collect();
        if endpoints.is_empty() {
            return Err("its catalog has no compute service; check that the project may use Nova".into());
        }

        let regions: BTreeSet<&str> = endpoints.iter().map(|endpoint| region_of(endpoint)).collect();
        let listed = excerpt(&join(&regions, ", "));
        let exists = |region: &&String| endpoints.iter().any(|endpoint| is_in(endpoint, region));
        let region = match (self.preferred_region.as_ref().filter(exists), &self.region) {
            (Some(region), _) => Some(region),
            (None, Some(given)) if exists(&&given.text) => Some(&given.text),
            (None, Some(Given { text, origin, .. })) => {
                return Err(format!("its catalog has Nova in {listed}, but not in {}; check {origin}", excerpt(text)));
            }
            (None, None) if regions.len() == 1 => None,
            (None, None) => {
                return Err(format!("its catalog has Nova in several regions ({listed}); {}", self.region_advice));
            }
        };
        endpoints.retain(|endpoint| region.is_none_or(|region| is_in(endpoint, region)));

        let Some((endpoint, url)) = endpoints.iter().find_map(|each| Some((each, url_of(each, self.interface)?)))
        else {
            let offered = Interface::iter().filter(|kind| endpoints.iter().any(|each| url_of(each, *kind).is_some()));
            let (wanted, advice) = (self.interface, &self.interface_advice);
            return Err(format!("its catalog has no {wanted} endpoint of Nova; {advice} to {}", join(offered, " or ")));
        };
        let url =
            super::web_url(url).ok_or("its catalog's URL of Nova is not http or https; tell the cloud's operator")?;
        Ok(Endpoint { url, region: region_of(endpoint).to_owned() })
    }
}

fn region_of(endpoint: &Entry) -> &str {
    endpoint.region_id.get().or(endpoint.region.get()).unwrap_or("(no region)")
}

fn is_in(endpoint: &Entry, region: &str) -> bool {
    [endpoint.region_id.get(), endpoint.region.get()].contains(&Some(region))
}

fn url_of(endpoint: &Entry, interface: Interface) -> Option<&str> {
    let v2 = match interface {
        Interface::Public => &endpoint.public_url,
        Interface::Internal => &endpoint.internal_url,
        Interface::Admin => &endpoint.admin_url,
    };
    endpoint.url.get().filter(|_| endpoint.interface.get().map(str::parse) == Some(Ok(interface))).or(v2.get())
}
