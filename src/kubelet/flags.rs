//! What the kubelet is told.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::text::join;
use crate::model::{Field, Identity, Publish};

/// The model has checked each value, so none holds a blank, a quote or a `$`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct KubeletFlags {
    pub labels: BTreeMap<String, String>,
    pub node_ip: Option<String>,
    pub provider_id: Option<String>,
}

impl KubeletFlags {
    /// `withheld` labels are someone else's on the Node, and a kubelet restart would overwrite them.
    pub fn new(identity: &Identity, publish: Publish, withheld: &BTreeSet<String>) -> Self {
        let mut labels = identity.labels.clone();
        labels.retain(|key, _| publish.labels && !withheld.contains(key));
        Self {
            labels,
            node_ip: identity.get(Field::NodeIp).filter(|_| publish.node_ip),
            provider_id: identity.provider_id.clone().filter(|_| publish.provider_id),
        }
    }

    /// As `--node-labels` takes them.
    pub fn label_list(labels: &BTreeMap<String, String>) -> String {
        join(labels.iter().map(|(key, value)| format!("{key}={value}")), ",")
    }

    /// `kubelet.env`, which systemd and a shell read alike.
    pub fn env_file(&self) -> String {
        let values = [
            ("node-labels", "LABELS", Self::label_list(&self.labels)),
            ("node-ip", "NODE_IP", self.node_ip.clone().unwrap_or_default()),
            ("provider-id", "PROVIDER_ID", self.provider_id.clone().unwrap_or_default()),
        ];
        let flags =
            values.iter().filter(|(_, _, value)| !value.is_empty()).map(|(flag, _, value)| format!("--{flag}={value}"));
        let alone = values.iter().map(|(_, variable, value)| format!("NODEMETA_KUBELET_{variable}={value}\n"));
        format!("NODEMETA_KUBELET_ARGS=\"{}\"\n{}", join(flags, " "), join(alone, ""))
    }

    /// The inverse of [`Self::env_file`].
    pub fn from_env_file(text: &str) -> Self {
        let value = |variable: &str| {
            let start = format!("NODEMETA_KUBELET_{variable}=");
            text.lines().find_map(|line| line.strip_prefix(&start)).filter(|value| !value.is_empty())
        };
        let labels = value("LABELS").unwrap_or_default().split(',').filter_map(|label| label.split_once('='));
        Self {
            labels: labels.map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
            node_ip: value("NODE_IP").map(str::to_owned),
            provider_id: value("PROVIDER_ID").map(str::to_owned),
        }
    }
}
