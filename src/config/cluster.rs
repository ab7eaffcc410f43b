//! The settings of `audit` and `controller`.

use std::time::Duration;

use strum::{IntoStaticStr, VariantArray};

use super::settings::{positive_duration, variant};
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
        })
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
