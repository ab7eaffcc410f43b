//! What the kubelet is told.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::FILE_LIMIT;
use crate::host::read_given;
use crate::model::text::join;
use crate::model::{Failure, Field, Identity, Publish};

pub(super) const VARIABLE_PREFIX: &str = "NODEMETA_KUBELET_";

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

    fn values(&self) -> [(&'static str, &'static str, String); 3] {
        [
            ("node-labels", "LABELS", Self::label_list(&self.labels)),
            ("node-ip", "NODE_IP", self.node_ip.clone().unwrap_or_default()),
            ("provider-id", "PROVIDER_ID", self.provider_id.clone().unwrap_or_default()),
        ]
    }

    /// As the kubelet takes them.
    pub fn arguments(&self) -> Vec<String> {
        let known = self.values().into_iter().filter(|(_, _, value)| !value.is_empty());
        known.map(|(flag, _, value)| format!("--{flag}={value}")).collect()
    }

    /// `kubelet.env`, which systemd and a shell read alike.
    pub fn env_file(&self) -> String {
        let alone = self.values().map(|(_, variable, value)| format!("{VARIABLE_PREFIX}{variable}={value}\n"));
        format!("{VARIABLE_PREFIX}ARGS=\"{}\"\n{}", self.arguments().join(" "), alone.concat())
    }

    /// Those in `kubelet.env`, or none if there is no such file.
    pub fn read(output_dir: &Path) -> Result<Self, Failure> {
        match read_given(&output_dir.join("kubelet.env"), FILE_LIMIT) {
            Err(Failure::Absent(_)) => Ok(Self::default()),
            read => Ok(Self::from_env_file(&String::from_utf8_lossy(&read?))),
        }
    }

    /// The inverse of [`Self::env_file`].
    pub fn from_env_file(text: &str) -> Self {
        let value = |variable: &str| {
            let start = format!("{VARIABLE_PREFIX}{variable}=");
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
