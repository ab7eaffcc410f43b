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
    pub struct Service { r#type: Text, name: Text, endpoints: List<Entry> }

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
    /// Takes the place of the catalog.
    fixed: Option<(Url, String)>,
    service_type: String,
    service_name: Option<Given>,
    /// The first that the catalog has is used.
    interfaces: Vec<Interface>,
    region: Option<Given>,
    /// The `region` setting. It may be only a label's value, so it counts if the catalog has it.
    preferred_region: Option<String>,
    region_advice: String,
    interface_advice: String,
    project_advice: String,
}

pub struct Endpoint {
    pub url: Url,
    /// Not known for a URL that is not from the catalog.
    pub region: Option<String>,
    /// What to check if the URL leads nowhere.
    pub setting: String,
}

impl Wanted {
    pub fn read(options: &Options, context: &CloudContext) -> Result<Self, ConfigError> {
        let interfaces = |(_, given): (Key, &Given)| {
            let parse = |word: &str| word.trim().to_ascii_lowercase().trim_end_matches("url").parse();
            let known: Result<_, _> = given.text.split(',').map(parse).collect();
            known.map_err(|_| given.error("write public, internal or admin"))
        };
        let with_origin = |given: &Given| options.url(context, given).map(|url| (url, given.origin.clone()));
        let interface = options.first_of(&[Key::ComputeInterface, Key::OsEndpointType]);
        Ok(Self {
            fixed: options.get(Key::ComputeEndpoint).map(with_origin).transpose()?,
            service_type: options.get(Key::ComputeServiceType).map_or("compute", |given| &given.text).to_owned(),
            service_name: options.get(Key::ComputeServiceName).cloned(),
            interfaces: interface.map_or(Ok(vec![Interface::Public]), interfaces)?,
            region: options.first_of(&[Key::ComputeRegion, Key::Region]).map(|(_, given)| given.clone()),
            preferred_region: context.settings.region.clone(),
            region_advice: options.advice(context, Key::Region),
            interface_advice: options.advice(context, Key::OsEndpointType),
            project_advice: options.advice(context, Key::TenantId),
        })
    }

    /// `services` is the catalog of either version of Keystone.
    pub fn find(&self, services: &[Service]) -> Result<Endpoint, String> {
        if let Some((url, setting)) = self.fixed.clone() {
            return Ok(Endpoint { url, region: None, setting });
        }
        if services.is_empty() {
            return Err(format!("its token has no catalog, as when no project is named; {}", self.project_advice));
        }
        // An old Keystone gives its services no names.
        let has_name = |service: &&Service| {
            self.service_name.as_ref().zip(service.name.get()).is_none_or(|(wanted, name)| wanted.text == name)
        };
        let compute =
            services.iter().filter(|service| service.r#type.get() == Some(&self.service_type)).filter(has_name);
        let mut endpoints: Vec<&Entry> = compute.flat_map(|service| service.endpoints.iter()).collect();
        if endpoints.is_empty() {
            let kind = excerpt(&self.service_type);
            return Err(match &self.service_name {
                Some(name) => {
                    format!("its catalog has no {kind} service named {}; check {}", excerpt(&name.text), name.origin)
                }
                None => format!("its catalog has no {kind} service; check that the project may use Nova"),
            });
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

        let with = |interface: &Interface| endpoints.iter().find_map(|each| Some((each, url_of(each, *interface)?)));
        let Some((endpoint, url)) = self.interfaces.iter().find_map(with) else {
            let offered = Interface::iter().filter(|kind| endpoints.iter().any(|each| url_of(each, *kind).is_some()));
            let (wanted, advice) = (join(&self.interfaces, " or "), &self.interface_advice);
            return Err(format!("its catalog has no {wanted} endpoint of Nova; {advice} to {}", join(offered, " or ")));
        };
        let url =
            super::web_url(url).ok_or("its catalog's URL of Nova is not http or https; tell the cloud's operator")?;
        let setting = "the region and os-endpoint-type, which choose Nova's URL from the catalog".into();
        Ok(Endpoint { url, region: Some(region_of(endpoint).to_owned()), setting })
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
