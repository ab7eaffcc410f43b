//! Finding the cloud config, on an image that may carry another cloud's too.

use std::path::Path;

use crate::cloud::{self, CONFIG_LIMIT, Cloud};
use crate::config::{CloudConfig, ConfigError};
use crate::context::Context;
use crate::host::{Host, read_given};
use crate::model::Failure;

const USUAL_PATHS: [&str; 6] = [
    "/etc/kubernetes/cloud.conf",
    "/etc/kubernetes/cloud-config",
    // kOps
    "/etc/kubernetes/cloud.config",
    "/etc/kubernetes/in-tree-cloud.config",
    // Kubespray
    "/etc/kubernetes/cloud_config",
    // Magnum
    "/etc/kubernetes/cloud-config-occm",
];

/// The file that was given, or else those at the default paths.
#[derive(Default)]
pub struct CloudConfigs {
    /// Each by its path: parsed, or with its syntax error.
    found: Vec<(String, Result<CloudConfig, String>)>,
    given: bool,
    /// Default files that could not be read.
    pub warnings: Vec<String>,
}

impl CloudConfigs {
    pub fn read(context: &Context) -> Result<Self, ConfigError> {
        let Context { host, settings, .. } = context;
        let mut configs = Self { found: Vec::new(), given: settings.cloud_config.is_some(), warnings: Vec::new() };
        if let Some(path) = &settings.cloud_config {
            let parsed = read_one(host, path, || read_given(path, CONFIG_LIMIT))
                .map_err(|failure| ConfigError(format!("cloud-config: {failure}")))?;
            configs.found.push((path.display().to_string(), Ok(parsed.map_err(ConfigError)?)));
            return Ok(configs);
        }
        for path in USUAL_PATHS.into_iter().chain(cloud::ALL.iter().flat_map(|cloud| cloud.config.paths).copied()) {
            match read_one(host, Path::new(path), || host.root.read(path, CONFIG_LIMIT)) {
                Ok(parsed) => configs.found.push((path.to_owned(), parsed)),
                Err(Failure::Absent(_)) => {}
                Err(failure) => configs.warnings.push(format!("the cloud config is not used: {failure}")),
            }
        }
        Ok(configs)
    }

    /// The first file that has this cloud's own keys, or lies at its own path.
    pub fn claimed_by(&self, cloud: &Cloud) -> Option<&CloudConfig> {
        self.found.iter().filter_map(|(_, parsed)| parsed.as_ref().ok()).find(|config| claims(cloud, config))
    }

    /// Syntax errors, which may be why no cloud was recognised.
    pub fn errors(&self) -> impl Iterator<Item = &String> {
        self.found.iter().filter_map(|(_, parsed)| parsed.as_ref().err())
    }

    /// The file that this cloud is to use. It is empty if there is none.
    pub fn of(&self, cloud: &Cloud) -> Result<CloudConfig, ConfigError> {
        let could_be_ours = |(path, parsed): &&(String, Result<CloudConfig, String>)| {
            let at_our_path = USUAL_PATHS.contains(&path.as_str()) || cloud.config.paths.contains(&path.as_str());
            self.given
                || (at_our_path
                    && !parsed.as_ref().is_ok_and(|config| cloud::ALL.iter().any(|other| claims(other, config))))
        };
        let config = match (self.claimed_by(cloud), self.found.iter().find(could_be_ours)) {
            (Some(config), _) => config.clone(),
            (None, Some((_, parsed))) => parsed.clone().map_err(ConfigError)?,
            (None, None) => CloudConfig::default(),
        };
        if config.is_yaml && !cloud.config.may_be_yaml {
            // No cloud is named, since this one may be only a candidate.
            let why = "it is YAML, where [Section] headers and lines of key = value are expected; \
                give the config of the cloud's own Kubernetes provider";
            return Err(config.error("", why));
        }
        Ok(config)
    }
}

fn claims(cloud: &Cloud, config: &CloudConfig) -> bool {
    cloud.config.paths.contains(&config.path.as_str()) || cloud.config.marks.iter().any(|key| config.has(key))
}

fn read_one(
    host: &Host,
    path: &Path,
    read: impl FnOnce() -> Result<Vec<u8>, Failure>,
) -> Result<Result<CloudConfig, String>, Failure> {
    let path = path.display().to_string();
    let without_secrets = |parsed: &Result<CloudConfig, String>| {
        let all = |keys: fn(&Cloud) -> &'static [&'static str]| {
            cloud::ALL.into_iter().flat_map(keys).copied().collect::<Vec<_>>()
        };
        parsed
            .as_ref()
            .map(|config| config.without_secrets(&all(|cloud| cloud.config.public), &all(|cloud| cloud.config.marks)))
            .map_err(String::clone)
    };
    host.recorder.observe_private(
        &format!("config {path}"),
        || Ok(CloudConfig::parse(&path, &read()?).map_err(|error| error.0)),
        without_secrets,
    )
}
