//! The options of a login, from cloud.conf, clouds.yaml and `OS_*` variables. Each goes by its name in cloud.conf.

use std::collections::BTreeMap;
use std::path::Path;

use super::clouds_yaml;
use crate::cloud::{CONFIG_LIMIT, CloudContext};
use crate::config::ConfigError;
use crate::host::read_given;
use crate::model::Failure;

/// Each key of `[Global]`, with its names in clouds.yaml. In upper case after `OS_`, those are the variables.
pub const KEYS: &[(&str, &[&str])] = &[
    ("auth-url", &["auth_url"]),
    ("region", &["region_name"]),
    ("os-endpoint-type", &["endpoint_type", "interface"]),
    ("user-id", &["user_id"]),
    ("username", &["username"]),
    ("password", &["password"]),
    ("tenant-id", &["tenant_id", "project_id"]),
    ("tenant-name", &["tenant_name", "project_name"]),
    ("domain-id", &["domain_id", "default_domain"]),
    ("domain-name", &["domain_name"]),
    ("user-domain-id", &["user_domain_id"]),
    ("user-domain-name", &["user_domain_name"]),
    ("tenant-domain-id", &["project_domain_id"]),
    ("tenant-domain-name", &["project_domain_name"]),
    ("trust-id", &["trust_id"]),
    ("trustee-id", &[]),
    ("trustee-password", &[]),
    ("application-credential-id", &["application_credential_id"]),
    ("application-credential-name", &["application_credential_name"]),
    ("application-credential-secret", &["application_credential_secret"]),
    ("token", &["token", "auth_token"]),
    ("ca-file", &["cacert"]),
    ("cert-file", &["cert"]),
    ("key-file", &["key"]),
    ("tls-insecure", &["insecure"]),
];

/// Not in cloud.conf. It stays in a layer only if it names a way to log in that is not supported.
pub const AUTH_TYPE: &str = "auth_type";

/// One option's value. It may be a secret, so it has no `Debug`.
#[derive(Clone)]
pub struct Given {
    pub text: String,
    /// As in "auth-url in /etc/kubernetes/cloud.conf".
    pub origin: String,
    /// Whether a path in it lies under the root.
    pub under_root: bool,
}

impl Given {
    pub fn error(&self, why: &str) -> ConfigError {
        ConfigError(format!("{}: {why}", self.origin))
    }

    /// The file that this value names.
    pub fn read(&self, context: &CloudContext) -> Result<Vec<u8>, Failure> {
        let in_home = || Some(Path::new(&context.host.variable("HOME")?).join(self.text.strip_prefix("~/")?));
        match in_home() {
            Some(path) => read_given(&path, CONFIG_LIMIT),
            None if self.under_root => context.host.root.read(&self.text, CONFIG_LIMIT),
            None => read_given(Path::new(&self.text), CONFIG_LIMIT),
        }
    }

    pub fn of_variable(context: &CloudContext, name: &str) -> Option<Self> {
        context.host.variable(name).map(|text| Self { text, origin: name.to_owned(), under_root: false })
    }

    pub fn of_cloud_conf(context: &CloudContext, key: &str) -> Result<Option<Self>, ConfigError> {
        let name = format!("global.{key}");
        let line = context.config.line(&name).map(|line| format!(" (line {line})")).unwrap_or_default();
        Ok(context.config.string(&name)?.map(|text| Self {
            text,
            origin: format!("{key} in {}{line}", context.config.path),
            under_root: context.settings.cloud_config.is_none(),
        }))
    }
}

type Layer = BTreeMap<&'static str, Given>;

/// cloud.conf over clouds.yaml over the variables.
pub struct Options {
    layers: Vec<Layer>,
    /// The file that gave `auth-url`, if it is a clouds.yaml.
    yaml_path: Option<String>,
}

impl Options {
    pub fn read(context: &CloudContext) -> Result<Self, ConfigError> {
        let mut file = Layer::new();
        for (key, _) in KEYS {
            file.extend(Given::of_cloud_conf(context, key)?.map(|given| (*key, given)));
        }
        let variables = client_layer(|name| Given::of_variable(context, &format!("OS_{}", name.to_ascii_uppercase())));
        let entry = clouds_yaml::entry(context, file.contains_key("auth-url"), variables.contains_key("auth-url"))?;
        let yaml = client_layer(|name| entry.as_ref()?.values.get(name).cloned());
        let yaml_path = entry.map(|entry| entry.path).filter(|_| !file.contains_key("auth-url"));
        Ok(Self { layers: vec![file, yaml, variables], yaml_path })
    }

    pub fn get(&self, key: &'static str) -> Option<&Given> {
        self.first_of(&[key]).map(|(_, given)| given)
    }

    /// Of keys that stand for each other, the first in the highest layer that has any. So a project's
    /// name in the file is not undone by another project's id in a variable.
    pub fn first_of(&self, keys: &[&'static str]) -> Option<(&'static str, &Given)> {
        self.layers.iter().find_map(|layer| keys.iter().find_map(|key| Some((*key, layer.get(key)?))))
    }

    /// How to give `key`, spelled for the place that has the other options: "set ca-file in …".
    pub fn advice(&self, context: &CloudContext, key: &str) -> String {
        let names = KEYS.iter().find(|(own, _)| *own == key).map(|(_, names)| *names).unwrap_or_default();
        let name = names.last().unwrap_or(&key);
        match &self.yaml_path {
            Some(path) => format!("set {name} in {path}"),
            None if self.layers[0].is_empty() => format!("set OS_{}", name.to_ascii_uppercase()),
            None => format!("set {key} in {}", context.config.path),
        }
    }
}

/// The options as OpenStack's own clients name them.
fn client_layer(find: impl Fn(&str) -> Option<Given>) -> Layer {
    let mut layer: Layer =
        KEYS.iter().filter_map(|(key, names)| Some((*key, names.iter().find_map(|name| find(name))?))).collect();
    let Some(auth_type) = find(AUTH_TYPE) else { return layer };
    // A shell may still hold the secret of an earlier login.
    let unused: &[&str] = match auth_type.text.to_ascii_lowercase().trim_start_matches("v2").trim_start_matches("v3") {
        "password" => &["token", "application-credential-secret"],
        "token" => &["password", "application-credential-secret"],
        "applicationcredential" => &["password", "token"],
        _ => {
            layer.insert(AUTH_TYPE, auth_type);
            &[]
        }
    };
    layer.retain(|key, _| !unused.contains(key));
    layer
}
