//! QingCloud. Its only trace on a VM is a file with the instance id.

mod api;
mod id_file;
mod instance;

use super::common::cloud_init::Reader;
use super::common::last_part;
use super::{Cloud, CloudContext, ConfigFile, Marks, Provider};
use crate::config::ConfigError;
use crate::model::{Conventions, Facts, Known};

const ZONE: &str = "global.zone";

pub static CLOUD: Cloud = Cloud {
    name: "qingcloud",
    marks: Marks {
        summary: "/etc/qingcloud/instance-id, its keys in the cloud config",
        files: &[id_file::PATH],
        ..Marks::NONE
    },
    config: ConfigFile {
        marks: &["global.qyconfigpath", "global.defaultvxnetforlb", "global.isapp"],
        public: &[ZONE],
        paths: &["/etc/kubernetes/qingcloud.yaml"],
        may_be_yaml: true,
    },
    parse_id,
    id_shape: "i- and eight letters or digits",
    parse_provider_id: |text| parse_id(last_part(text, &["qingcloud"])?),
    is_other_provider_id: |_| false,
    configure,
    api: api::connect,
    credentials: "qyConfigPath in the cloud config, /etc/qingcloud/config.yaml or ~/.qingcloud/config.yaml",
};

fn parse_id(text: &str) -> Option<String> {
    let id = text.trim();
    let rest = id.strip_prefix("i-")?;
    (rest.len() == 8 && rest.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit())).then(|| id.to_owned())
}

fn configure(context: &CloudContext) -> Result<Provider, ConfigError> {
    Ok(Provider {
        // An id from cloud-init is never taken: EC2-style ids, and the examples that people seed, have the same shape.
        sources: vec![id_file::source(context), Reader::hostname_only(context)],
        // What the config calls a zone is a region such as pek3, which holds the zones pek3b, pek3c and pek3d.
        overrides: Facts { region: Known::text(context.config.string(ZONE)?), ..Facts::default() },
        conventions: Conventions {
            cloud: CLOUD.name,
            provider_id_format: "qingcloud://{id}",
            id_annotation: Some("node.beta.kubernetes.io/instance-id"),
            ..Conventions::default()
        },
        warnings: Vec::new(),
    })
}
