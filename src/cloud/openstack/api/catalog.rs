//! Finding Nova in Keystone's catalog.

use std::collections::BTreeSet;

use serde_json::Value;
use url::Url;

use super::options::{Given, Options};
use crate::cloud::CloudContext;
use crate::cloud::common::document::Lookup;
use crate::config::ConfigError;
use crate::model::text::{excerpt, join};

const INTERFACES: [&str; 3] = ["public", "internal", "admin"];

/// Which of the catalog's compute endpoints is wanted.
pub struct Wanted {
    interface: &'static str,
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
            let word = given.text.to_ascii_lowercase();
            let known = INTERFACES.into_iter().find(|interface| *interface == word.trim_end_matches("url"));
            known.ok_or_else(|| given.error("write public, internal or admin"))
        };
        Ok(Self {
            interface: options.get("os-endpoint-type").map_or(Ok(INTERFACES[0]), parse)?,
            region: options.get("region").cloned(),
            preferred_region: context.settings.region.clone(),
            region_advice: options.advice(context, "region"),
            interface_advice: options.advice(context, "os-endpoint-type"),
            project_advice: options.advice(context, "tenant-id"),
        })
    }

    /// `services` is the catalog of either version of Keystone.
    pub fn find(&self, services: &[Value]) -> Result<Endpoint, String> {
        if services.is_empty() {
            return Err(format!("its token has no catalog, as when no project is named; {}", self.project_advice));
        }
        let compute = services.iter().filter(|service| service.text("type") == Some("compute"));
        let mut endpoints: Vec<&Value> = compute.flat_map(|service| service.each("endpoints")).collect();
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
            let offered = INTERFACES.iter().filter(|name| endpoints.iter().any(|each| url_of(each, name).is_some()));
            let (wanted, advice) = (self.interface, &self.interface_advice);
            return Err(format!("its catalog has no {wanted} endpoint of Nova; {advice} to {}", join(offered, " or ")));
        };
        let url =
            super::web_url(url).ok_or("its catalog's URL of Nova is not http or https; tell the cloud's operator")?;
        Ok(Endpoint { url, region: region_of(endpoint).to_owned() })
    }
}

fn region_of(endpoint: &Value) -> &str {
    endpoint.text("region_id").or(endpoint.text("region")).unwrap_or("(no region)")
}

fn is_in(endpoint: &Value, region: &str) -> bool {
    [endpoint.text("region_id"), endpoint.text("region")].contains(&Some(region))
}

fn url_of<'a>(endpoint: &'a Value, interface: &str) -> Option<&'a str> {
    let v3 = endpoint.text("url").filter(|_| endpoint.text("interface") == Some(interface));
    v3.or_else(|| endpoint[format!("{interface}URL")].as_str())
}
