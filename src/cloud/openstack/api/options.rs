//! The options of a login, from cloud.conf, clouds.yaml and `OS_*` variables. Each goes by its name in cloud.conf.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::unistd::{AccessFlags, access};
use strum::{Display, EnumIter, IntoEnumIterator};
use url::Url;

use super::clouds_yaml;
use super::keystone::split_version;
use crate::cloud::common::api::web_url;
use crate::cloud::{CONFIG_LIMIT, CloudContext};
use crate::config::{ConfigError, parse_switch};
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
    // cloud.conf has none of the keys from here on.
    /// It stays in a layer only if it names a way to log in that is not supported.
    AuthType,
    DefaultDomainId,
    DefaultDomainName,
    SystemScope,
    /// With `auth_type: admin_token`, Nova's URL.
    AuthEndpoint,
    ComputeEndpoint,
    ComputeRegion,
    ComputeInterface,
    ComputeServiceType,
    ComputeServiceName,
    ApiTimeout,
    Profile,
    Verify,
}

impl Key {
    /// Its names in clouds.yaml, of which the first wins. In upper case after `OS_`, those are the variables.
    pub fn client_names(self) -> &'static [&'static str] {
        match self {
            AuthUrl => &["auth_url"],
            Region => &["region_name"],
            OsEndpointType => &["endpoint_type", "interface"],
            UserId => &["user_id"],
            Username => &["username", "user_name"],
            Password => &["password"],
            TenantId => &["project_id", "tenant_id"],
            TenantName => &["project_name", "tenant_name"],
            DomainId => &["domain_id"],
            DomainName => &["domain_name"],
            UserDomainId => &["user_domain_id"],
            UserDomainName => &["user_domain_name"],
            TenantDomainId => &["project_domain_id"],
            TenantDomainName => &["project_domain_name"],
            TrustId => &["trust_id"],
            TrusteeId | TrusteePassword => &[],
            ApplicationCredentialId => &["application_credential_id"],
            ApplicationCredentialName => &["application_credential_name"],
            ApplicationCredentialSecret => &["application_credential_secret"],
            Token => &["token", "auth_token"],
            CaFile => &["cacert"],
            CertFile => &["cert"],
            ClientKeyFile => &["key"],
            TlsInsecure => &["insecure"],
            AuthType => &["auth_type", "auth_plugin"],
            DefaultDomainId => &["default_domain_id", "default_domain"],
            DefaultDomainName => &["default_domain_name"],
            SystemScope => &["system_scope"],
            AuthEndpoint => &["endpoint", "url"],
            ComputeEndpoint => &["compute_endpoint_override", "compute_endpoint"],
            ComputeRegion => &["compute_region_name"],
            ComputeInterface => &["compute_endpoint_type", "compute_interface"],
            ComputeServiceType => &["compute_service_type"],
            ComputeServiceName => &["compute_service_name"],
            ApiTimeout => &["api_timeout"],
            Profile => &["profile"],
            Verify => &["verify"],
        }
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
        match self.in_home(context) {
            Some(path) => read_given(&path, CONFIG_LIMIT),
            None if self.under_root => context.host.root.read(&self.text, CONFIG_LIMIT),
            None => read_given(Path::new(&self.text), CONFIG_LIMIT),
        }
    }

    /// Whether this user may not read the file that this value names.
    pub fn is_forbidden(&self, context: &CloudContext) -> bool {
        let elsewhere =
            || if self.under_root { context.host.root.resolve(&self.text) } else { self.text.clone().into() };
        access(&self.in_home(context).unwrap_or_else(elsewhere), AccessFlags::R_OK) == Err(Errno::EACCES)
    }

    fn in_home(&self, context: &CloudContext) -> Option<PathBuf> {
        Some(Path::new(&context.host.variable("HOME")?).join(self.text.strip_prefix("~/")?))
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
    /// Set if the region is only the first of several.
    region_warning: Option<String>,
}

impl Options {
    pub fn read(context: &CloudContext) -> Result<Self, ConfigError> {
        let mut file = Layer::new();
        for key in Key::iter().take_while(|key| *key != AuthType) {
            file.extend(Given::of_cloud_conf(context, &key.to_string())?.map(|given| (key, given)));
        }
        let mut variables =
            client_layer(|name| Given::of_variable(context, &format!("OS_{}", name.to_ascii_uppercase())));
        let entry = clouds_yaml::entry(context, file.contains_key(&AuthUrl), variables.contains_key(&AuthUrl))?;
        let yaml_path = entry.as_ref().map(|entry| entry.path.clone()).filter(|_| !file.contains_key(&AuthUrl));
        let names_unread_cloud = entry.is_none() && context.host.variable("OS_CLOUD").is_some();
        let entry = entry.unwrap_or_default();
        let read_yaml = |variables: &Layer| {
            let (values, warning) = entry.clone().in_region(context, file.get(&Region), variables.get(&Region));
            (client_layer(|name| values.get(name).cloned()), warning)
        };
        // A shell that is set up for another cloud must lend this one neither its secrets nor its trust.
        if let Some(own) = server(&file).or(server(&read_yaml(&variables).0))
            && server(&variables).map_or(names_unread_cloud, |theirs| theirs != own)
        {
            tracing::debug!("the OS_* variables are ignored, since they describe another cloud");
            variables.clear();
        }
        let (yaml, region_warning) = read_yaml(&variables);
        Ok(Self { layers: vec![file, yaml, variables], yaml_path, region_warning })
    }

    /// The region of the instances. The first of several holds all that a query finds, but perhaps not this machine.
    pub fn region(&self, context: &CloudContext) -> Result<Option<String>, String> {
        match (self.first_of(&[Region, ComputeRegion]), &self.region_warning) {
            (Some((_, first)), Some(_)) if !context.needs_credentials => {
                Err(first.error("it lists several; set region to choose").0)
            }
            (found, warning) => {
                warning.iter().for_each(|warning| tracing::warn!("{warning}"));
                Ok(found.map(|(_, region)| region.text.clone()))
            }
        }
    }

    /// What turns the checking of certificates off. No lower place can undo a CA file.
    pub fn insecure(&self) -> Option<&Given> {
        let (key, given) = self.first_of(&[TlsInsecure, CaFile])?;
        // The cloud controller takes no other word for it.
        (key == TlsInsecure && given.text.eq_ignore_ascii_case("true")).then_some(given)
    }

    /// A URL, in which `{region_name}` stands for the region.
    pub fn url(&self, context: &CloudContext, given: &Given) -> Result<Url, ConfigError> {
        const PLACEHOLDER: &str = "{region_name}";
        let text = match self.get(Region).map(|region| &region.text).or(context.settings.region.as_ref()) {
            Some(region) => given.text.replace(PLACEHOLDER, region),
            None if given.text.contains(PLACEHOLDER) => {
                return Err(given.error(&format!("it needs a region; {}", self.advice(context, Region))));
            }
            None => given.text.clone(),
        };
        web_url(&text).ok_or_else(|| given.error("write a URL, such as https://HOST:5000/v3"))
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
        let name = key.client_names().first().copied().unwrap_or_default();
        match &self.yaml_path {
            Some(path) => format!("set {name} in {path}"),
            None if self.layers[0].is_empty() => format!("set OS_{}", name.to_ascii_uppercase()),
            None => format!("set {key} in {}", context.config.path),
        }
    }
}

/// Where a layer sends its secret, spelled the same for each version of that API.
fn server(layer: &Layer) -> Option<String> {
    let text = &layer.get(&AuthEndpoint).or(layer.get(&AuthUrl))?.text;
    Some(web_url(text).map_or(text.clone(), |url| split_version(&url).0.as_str().trim_end_matches('/').to_owned()))
}

/// The options as OpenStack's own clients name them.
fn client_layer(find: impl Fn(&str) -> Option<Given>) -> Layer {
    let mut layer: Layer =
        Key::iter().filter_map(|key| Some((key, key.client_names().iter().find_map(|name| find(name))?))).collect();
    // `verify` is a switch, or the path of a CA file.
    if let Some(verify) = layer.remove(&Verify) {
        match parse_switch(&verify.text) {
            Ok(true) => drop(layer.entry(TlsInsecure).or_insert(Given { text: "false".into(), ..verify })),
            Ok(false) => drop(layer.insert(TlsInsecure, Given { text: "true".into(), ..verify })),
            Err(_) => drop(layer.entry(CaFile).or_insert(verify)),
        }
    }
    if let Some(insecure) = layer.get_mut(&TlsInsecure).filter(|insecure| parse_switch(&insecure.text) == Ok(true)) {
        insecure.text = "true".into();
    }
    // A shell may still hold the secret of an earlier login.
    let auth_type = layer.remove(&AuthType);
    let name = auth_type.as_ref().map(|given| given.text.to_ascii_lowercase()).unwrap_or_default();
    let unused: &[Key] = match name.trim_start_matches("v2").trim_start_matches("v3") {
        "" => &[AuthEndpoint],
        "password" => &[Token, ApplicationCredentialSecret, AuthEndpoint],
        "token" => &[Password, ApplicationCredentialSecret, AuthEndpoint],
        "applicationcredential" => &[Password, Token, AuthEndpoint],
        "admin_token" | "token_endpoint" => &[Password, ApplicationCredentialSecret],
        _ => {
            layer.extend(auth_type.map(|given| (AuthType, given)));
            &[]
        }
    };
    layer.retain(|key, _| !unused.contains(key));
    layer
}
