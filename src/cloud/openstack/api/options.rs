//! The options of a login, from cloud.conf, clouds.yaml and `OS_*` variables. Each goes by its name in cloud.conf.

use std::collections::BTreeMap;
use std::path::Path;

use strum::{Display, EnumIter, IntoEnumIterator};

use super::clouds_yaml;
use crate::cloud::{CONFIG_LIMIT, CloudContext};
use crate::config::ConfigError;
use crate::host::read_given;
use crate::model::Failure;
use Key::*;

/// Shown by its name in `[Global]`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display, EnumIter)]
#[strum(serialize_all = "kebab-case")]
pub enum Key {
    AuthUrl,
    Region,
    OsEndpointType,
    UserId,
    Username,
    Password,
    TenantId,
    TenantName,
    DomainId,
    DomainName,
    UserDomainId,
    UserDomainName,
    TenantDomainId,
    TenantDomainName,
    TrustId,
    TrusteeId,
    TrusteePassword,
    ApplicationCredentialId,
    ApplicationCredentialName,
    ApplicationCredentialSecret,
    Token,
    CaFile,
    CertFile,
    #[strum(serialize = "key-file")]
    ClientKeyFile,
    TlsInsecure,
    /// Not in cloud.conf. It stays in a layer only if it names a way to log in that is not supported.
    AuthType,
}

impl Key {
    /// Its names in clouds.yaml. In upper case after `OS_`, those are the variables.
    pub fn client_names(self) -> Vec<String> {
        let names: &[&str] = match self {
            Region => &["region_name"],
            OsEndpointType => &["endpoint_type", "interface"],
            TenantId => &["tenant_id", "project_id"],
            TenantName => &["tenant_name", "project_name"],
            DomainId => &["domain_id", "default_domain"],
            TenantDomainId => &["project_domain_id"],
            TenantDomainName => &["project_domain_name"],
            TrusteeId | TrusteePassword => &[],
            Token => &["token", "auth_token"],
            CaFile => &["cacert"],
            CertFile => &["cert"],
            ClientKeyFile => &["key"],
            TlsInsecure => &["insecure"],
            _ => &[&self.to_string().replace('-', "_")],
        };
        names.iter().map(|name| name.to_string()).collect()
    }
}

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

type Layer = BTreeMap<Key, Given>;

/// cloud.conf over clouds.yaml over the variables.
pub struct Options {
    layers: Vec<Layer>,
    /// The file that gave `auth-url`, if it is a clouds.yaml.
    yaml_path: Option<String>,
}

impl Options {
    pub fn read(context: &CloudContext) -> Result<Self, ConfigError> {
        let mut file = Layer::new();
        for key in Key::iter().filter(|key| *key != AuthType) {
            file.extend(Given::of_cloud_conf(context, &key.to_string())?.map(|given| (key, given)));
        }
        let variables = client_layer(|name| Given::of_variable(context, &format!("OS_{}", name.to_ascii_uppercase())));
        let entry = clouds_yaml::entry(context, file.contains_key(&AuthUrl), variables.contains_key(&AuthUrl))?;
        let yaml = client_layer(|name| entry.as_ref()?.values.get(name).cloned());
        let yaml_path = entry.map(|entry| entry.path).filter(|_| !file.contains_key(&AuthUrl));
        Ok(Self { layers: vec![file, yaml, variables], yaml_path })
    }

    pub fn get(&self, key: Key) -> Option<&Given> {
        self.first_of(&[key]).map(|(_, given)| given)
    }

    /// Of keys that stand for each other, the first in the highest layer that has any. So a project's
    /// name in the file is not undone by another project's id in a variable.
    pub fn first_of(&self, keys: &[Key]) -> Option<(Key, &Given)> {
        self.layers.iter().find_map(|layer| keys.iter().find_map(|key| Some((*key, layer.get(key)?))))
    }

    /// How to give `key`, spelled for the place that has the other options: "set ca-file in …".
    pub fn advice(&self, context: &CloudContext, key: Key) -> String {
        let name = key.client_names().pop().unwrap_or_default();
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
        Key::iter().filter_map(|key| Some((key, key.client_names().iter().find_map(|name| find(name))?))).collect();
    let Some(auth_type) = layer.remove(&AuthType) else { return layer };
    // A shell may still hold the secret of an earlier login.
    let unused: &[Key] = match auth_type.text.to_ascii_lowercase().trim_start_matches("v2").trim_start_matches("v3") {
        "password" => &[Token, ApplicationCredentialSecret],
        "token" => &[Password, ApplicationCredentialSecret],
        "applicationcredential" => &[Password, Token],
        _ => {
            layer.insert(AuthType, auth_type);
            &[]
        }
    };
    layer.retain(|key, _| !unused.contains(key));
    layer
}
