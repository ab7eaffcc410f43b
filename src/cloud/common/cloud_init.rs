//! The `cloud-init` source: its copy of the metadata, else its id files.

use std::sync::Arc;

use serde_json::Value;

use super::document::{Lookup, keep, parse_object};
use super::instant_source;
use crate::cloud::{CloudContext, Source};
use crate::host::Host;
use crate::model::{Answer, Facts, Failure, Known, SourceName, Trust};

pub const INSTANCE_DATA: &str = "/run/cloud-init/instance-data.json";
/// Old versions put the user data in there.
pub const LIMIT: u64 = 4 << 20;
pub const DATASOURCE_FILE: &str = "/var/lib/cloud/instance/datasource";
/// With `manual_cache_clean`, cloud-init fills `/run` from its cache and never asks whether the instance is new.
const MANUAL_CLEAN_MARKER: &str = "/var/lib/cloud/instance/manual-clean";
pub const CONFIG_DRIVE: &str = "configdrive";
const ID_FILES: [(&str, Trust); 2] =
    [("/run/cloud-init/.instance-id", Trust::Direct), ("/var/lib/cloud/data/instance-id", Trust::MaybeStale)];
const ALWAYS_KEPT: [&str; 6] = [
    "v1.platform",
    "v1.cloud_name",
    "v1.instance_id",
    "v1.availability_zone",
    "ds.meta_data.hostname",
    "ds.meta_data.local_hostname",
];

/// The datasource that wrote `instance-data.json`, in lower case.
pub fn datasource(data: &Value) -> String {
    // `cloud_name` is older, but the metadata can override it.
    data.text("v1.platform").or(data.text("v1.cloud_name")).unwrap_or("unknown").to_ascii_lowercase()
}

/// The datasource of cloud-init's last run, in any boot, in lower case.
pub fn last_datasource(host: &Host) -> Option<String> {
    let text = host.text(DATASOURCE_FILE).ok()?;
    let class = text.split(':').next()?.strip_prefix("DataSource")?;
    Some(class.trim_end_matches("Local").trim_end_matches("Net").to_ascii_lowercase())
}

pub fn foreign(data: &Value) -> Failure {
    Failure::Absent(format!("its datasource, {}, does not describe an instance of this cloud", datasource(data)))
}

pub struct Reader {
    /// The paths that `interpret` reads, each group under its prefix.
    pub keep: &'static [(&'static str, &'static [&'static str])],
    /// The datasources whose instance id is this cloud's.
    pub id_from: &'static [&'static str],
    pub parse_id: fn(&str) -> Option<String>,
}

impl Reader {
    /// For a cloud on which cloud-init's id and zone mean nothing.
    pub fn hostname_only(context: &CloudContext) -> Arc<dyn Source> {
        Self { keep: &[], id_from: &[], parse_id: |_| None }.source(context, |data| {
            let hostname = data.text("ds.meta_data.hostname").or(data.text("ds.meta_data.local_hostname"));
            let believable = [CONFIG_DRIVE, "nocloud"].contains(&datasource(data).as_str());
            believable
                .then(|| Facts { hostname: Known::text(hostname), ..Facts::default() })
                .ok_or_else(|| foreign(data))
        })
    }

    pub fn source(
        self,
        context: &CloudContext,
        interpret: impl Fn(&Value) -> Result<Facts, Failure> + Send + Sync + 'static,
    ) -> Arc<dyn Source> {
        let (host, tags) = (context.host.clone(), context.settings.node.wanted_tags());
        let own: Vec<String> = self
            .keep
            .iter()
            .flat_map(|(prefix, paths)| paths.iter().map(move |path| format!("{prefix}.{path}")))
            .collect();
        instant_source(SourceName::CloudInit, move || {
            let paths: Vec<&str> = own.iter().map(String::as_str).chain(ALWAYS_KEPT).collect();
            let answer = match host.file(INSTANCE_DATA, LIMIT, |bytes| Ok(keep(&parse_object(bytes)?, &paths, &tags))) {
                Ok(data) => interpret(&data).map(Answer::from),
                Err(failure) => match self.id_from_files(&host) {
                    Some(answer) => {
                        Ok(Answer { incomplete: Some(failure).filter(|failure| !failure.is_absent()), ..answer })
                    }
                    None => Err(failure),
                },
            }?;
            Ok(if host.text(MANUAL_CLEAN_MARKER).is_ok() {
                Answer { trust: Trust::MaybeStale, ..answer }
            } else {
                answer
            })
        })
    }

    fn id_from_files(&self, host: &Host) -> Option<Answer> {
        if self.id_from.is_empty() || last_datasource(host).is_some_and(|name| !self.id_from.contains(&name.as_str())) {
            return None;
        }
        ID_FILES.into_iter().find_map(|(path, trust)| {
            Some(Answer { facts: Facts::with_id((self.parse_id)(&host.text(path).ok()?)?), trust, incomplete: None })
        })
    }
}
