//! The settings of `audit` and `controller`.

use std::time::Duration;

use ipnet::IpNet;
use strum::{IntoStaticStr, VariantArray};

use super::settings::{cidr, positive_duration, variant};
use super::{ConfigError, Layer, Setting, parse_duration};
use crate::model::labels::clean_node_name;

/// Each includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Lifecycle {
    Report,
    Taint,
    Evict,
    Delete,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LeaseName {
    Default,
    None,
    Named { namespace: String, name: String },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ClusterSettings {
    pub lifecycle: Lifecycle,
    /// The API server checks it.
    pub node_selector: Option<String>,
    pub min_node_age: Duration,
    pub confirm_for: Duration,
    pub delete_control_plane: bool,
    pub lease: LeaseName,
    /// Kinds of finding, in lower case.
    pub skip_findings: Vec<String>,
    pub approve_serving_certs: bool,
    /// In lower case, with no dot at either end.
    pub serving_cert_domains: Vec<String>,
    pub serving_cert_subnets: Vec<IpNet>,
    pub serving_cert_any_name: bool,
}

impl ClusterSettings {
    pub(super) fn from_layer(given: &Layer) -> Result<Self, ConfigError> {
        Ok(Self {
            lifecycle: given.one(Setting::Lifecycle, variant)?.unwrap_or(Lifecycle::Report),
            node_selector: given.one(Setting::NodeSelector, |text| Ok(text.to_owned()))?,
            min_node_age: given.one(Setting::MinNodeAge, parse_duration)?.unwrap_or_default(),
            confirm_for: given.one(Setting::ConfirmFor, positive_duration)?.unwrap_or_default(),
            delete_control_plane: given.switch(Setting::DeleteControlPlane)?,
            lease: given.one(Setting::Lease, lease_name)?.unwrap_or(LeaseName::Default),
            skip_findings: given.list(Setting::SkipFinding, |kind| Ok(kind.to_ascii_lowercase()))?,
            approve_serving_certs: given.switch(Setting::ApproveServingCerts)?,
            serving_cert_domains: given.list(Setting::ServingCertDomain, domain)?,
            serving_cert_subnets: given.list(Setting::ServingCertSubnet, cidr)?,
            serving_cert_any_name: given.switch(Setting::ServingCertAnyName)?,
        })
    }
}

fn domain(text: &str) -> Result<String, String> {
    let domain = text.trim_matches('.').to_ascii_lowercase();
    let is_number = |label: &str| label.bytes().all(|byte| byte.is_ascii_digit());
    let is_dns_name = clean_node_name(&domain) == domain && domain.split('.').all(|label| label.len() <= 63);
    if !is_dns_name || domain.rsplit('.').next().is_none_or(is_number) {
        Err("write a domain such as nodes.example.org, with no wildcard".into())
    } else if domain.split('.').any(|label| label == "svc") {
        Err("names with the label svc belong to Services and are never approved; use the nodes' own domain".into())
    } else {
        Ok(domain)
    }
}

fn lease_name(text: &str) -> Result<LeaseName, String> {
    let is_name = |text: &str| !text.is_empty() && clean_node_name(text) == text;
    match text.split_once('/') {
        None if text.eq_ignore_ascii_case("none") => Ok(LeaseName::None),
        Some((namespace, name)) if is_name(namespace) && is_name(name) => {
            Ok(LeaseName::Named { namespace: namespace.into(), name: name.into() })
        }
        _ => Err("write NAMESPACE/NAME in lower case, or none".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_domain_is_a_dns_name_in_lower_case_and_not_a_services() {
        for typed in ["nodes.example.org", "Nodes.Example.ORG", "nodes.example.org.", ".nodes.example.org"] {
            assert_eq!(domain(typed).unwrap(), "nodes.example.org");
        }
        let long = "a".repeat(64);
        for typed in [".", "*.example.org", "a..b", "a b", "-a.org", "bücher.org", "10.0.0.1", "default.SVC", &long] {
            assert!(domain(typed).is_err(), "{typed}");
        }
    }
}
