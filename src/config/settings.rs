//! The settings, checked and typed.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;
use strum::{IntoStaticStr, VariantArray};
use tracing::level_filters::LevelFilter;
use url::Url;

use super::layers::USE_COMMAS;
use super::{ClusterSettings, ConfigError, Layer, Setting, parse_duration};
use crate::model::text::{closest, join};
use crate::model::{Family, Field, IpFamily, NodeIpSource, NodeOptions, ProviderIdFormat, Publish, TagLabel, labels};

#[derive(Debug, Clone, Copy, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum ApiMode {
    Auto,
    Always,
    Never,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Target {
    K3s,
    Rke2,
}

impl Target {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum LogFormat {
    Auto,
    Text,
    Json,
    Journald,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NodeSync {
    /// `initialize-node` implies it.
    pub enabled: bool,
    pub initialize: bool,
    pub overwrite_labels: bool,
    pub node_name: Option<String>,
    pub kubeconfig: Option<PathBuf>,
    pub api_server: Option<Url>,
}

/// Paths are `None` where the default applies, since only defaults lie under the root.
#[derive(Debug, Clone, PartialEq)]
pub struct Settings {
    pub provider: Option<String>,
    pub offline: bool,
    pub metadata_url: Option<Url>,
    pub config_drive: Option<PathBuf>,
    pub cloud_config: Option<PathBuf>,
    pub api: ApiMode,
    pub timeout: Duration,
    pub live_wait: Duration,
    /// With the fields that `provider-id-format` uses.
    pub require: Vec<Field>,
    pub instance_id: Option<String>,
    pub region: Option<String>,
    pub zone: Option<String>,
    pub instance_type: Option<String>,
    pub publish: Publish,
    pub node: NodeOptions,
    pub output_dir: Option<PathBuf>,
    pub state_dir: Option<PathBuf>,
    pub target: Option<Target>,
    pub refresh: Duration,
    pub sync: NodeSync,
    pub cluster: ClusterSettings,
    pub dry_run: bool,
    pub listen: Option<SocketAddr>,
    pub log: Option<LevelFilter>,
    pub log_format: LogFormat,
}

impl Settings {
    /// `clouds` are the names that `provider` may take.
    pub fn from_layer(given: &Layer, clouds: &[&str]) -> Result<Self, ConfigError> {
        let text = |setting| given.one(setting, |value| Ok(value.to_owned()));
        let path = |setting| given.one(setting, |value| Ok(PathBuf::from(value)));
        let positive = |setting| given.one(setting, positive_duration).map(Option::unwrap_or_default);
        let node = node_options(given)?;
        let mut require = given.list(Setting::Require, choice(&Field::ALL.map(|field| (field.name(), field))))?;
        require.extend(node.provider_id_format.iter().flat_map(ProviderIdFormat::fields));
        require.sort();
        require.dedup();
        let publish = given.list(Setting::Publish, choice(&PUBLISHED.map(|what| (what, what))))?;
        let clouds: Vec<_> = clouds.iter().map(|name| (*name, *name)).collect();
        let initialize = given.switch(Setting::InitializeNode)?;
        Ok(Self {
            provider: given.one(Setting::Provider, choice(&clouds))?.map(str::to_owned),
            offline: given.switch(Setting::Offline)?,
            metadata_url: given.one(Setting::MetadataUrl, |value| url(value, &["http"]))?,
            config_drive: path(Setting::ConfigDrive)?,
            cloud_config: path(Setting::CloudConfig)?,
            api: given.one(Setting::Api, variant)?.unwrap_or(ApiMode::Auto),
            timeout: positive(Setting::Timeout)?,
            live_wait: given.one(Setting::LiveWait, parse_duration)?.unwrap_or_default(),
            require,
            instance_id: text(Setting::InstanceId)?,
            region: text(Setting::Region)?,
            zone: text(Setting::Zone)?,
            instance_type: text(Setting::InstanceType)?,
            publish: Publish {
                labels: publish.contains(&"labels"),
                node_ip: publish.contains(&"node-ip"),
                provider_id: publish.contains(&"provider-id"),
            },
            node,
            output_dir: path(Setting::OutputDir)?,
            state_dir: path(Setting::StateDir)?,
            target: given.one(Setting::Target, variant)?,
            refresh: positive(Setting::Refresh)?,
            sync: NodeSync {
                enabled: given.switch(Setting::SyncNode)? || initialize,
                initialize,
                overwrite_labels: given.switch(Setting::OverwriteLabels)?,
                node_name: given.one(Setting::NodeName, node_name)?,
                kubeconfig: path(Setting::Kubeconfig)?,
                api_server: given.one(Setting::KubeApiServer, |value| url(value, &["https", "http"]))?,
            },
            cluster: ClusterSettings::from_layer(given)?,
            dry_run: given.switch(Setting::DryRun)?,
            listen: given.one(Setting::Listen, listen_address)?,
            log: given.one(Setting::Log, choice(&LOG_LEVELS))?,
            log_format: given.one(Setting::LogFormat, variant)?.unwrap_or(LogFormat::Auto),
        })
    }
}

impl Setting {
    /// The words that it takes, if it takes nothing else. `clouds` are those of `provider`.
    pub fn choices<'a>(self, clouds: &[&'a str]) -> Option<Vec<&'a str>> {
        fn names<T: VariantArray + Copy + Into<&'static str>>() -> Vec<&'static str> {
            T::VARIANTS.iter().map(|variant| (*variant).into()).collect()
        }
        Some(match self {
            Self::Provider => clouds.to_vec(),
            Self::Api => names::<ApiMode>(),
            Self::Require => Field::ALL.map(Field::name).to_vec(),
            Self::Publish => PUBLISHED.to_vec(),
            Self::IpFamily => FAMILIES.map(|(name, _)| name).to_vec(),
            Self::Target => names::<Target>(),
            Self::Lifecycle => names::<super::Lifecycle>(),
            Self::Log => LOG_LEVELS.map(|(name, _)| name).to_vec(),
            Self::LogFormat => names::<LogFormat>(),
            _ => return None,
        })
    }
}

const PUBLISHED: [&str; 4] = ["labels", "node-ip", "provider-id", "none"];
const FAMILIES: [(&str, Option<Family>); 3] = [("auto", None), ("ipv4", Some(Family::V4)), ("ipv6", Some(Family::V6))];
const LOG_LEVELS: [(&str, LevelFilter); 5] = [
    ("error", LevelFilter::ERROR),
    ("warn", LevelFilter::WARN),
    ("info", LevelFilter::INFO),
    ("debug", LevelFilter::DEBUG),
    ("trace", LevelFilter::TRACE),
];

fn node_options(given: &Layer) -> Result<NodeOptions, ConfigError> {
    let families = given.list(Setting::IpFamily, choice(&FAMILIES))?;
    let ip_family = match families[..] {
        [] | [None] => IpFamily::Auto,
        [Some(only)] => IpFamily::Each(vec![only]),
        [Some(first), Some(second)] if first != second => IpFamily::Each(vec![first, second]),
        _ => {
            return Err(ConfigError(format!(
                "{}: give auto, or each family at most once",
                given.origin(Setting::IpFamily)
            )));
        }
    };
    Ok(NodeOptions {
        provider_id_format: given.one(Setting::ProviderIdFormat, ProviderIdFormat::parse)?,
        labels: given.list(Setting::Label, fixed_label)?,
        tag_labels: given.list(Setting::LabelFromTag, tag_label)?,
        any_tag_label: false,
        host_label: given.switch(Setting::HostLabel)?,
        host_label_key: given.one(Setting::HostLabelKey, host_label_key)?,
        beta_labels: given.switch(Setting::BetaLabels)?,
        skip_labels: given.list(Setting::SkipLabel, label_key)?,
        node_ip_from: given.list(Setting::NodeIpFrom, node_ip_source)?,
        exclude_addresses: given.list(Setting::ExcludeAddress, cidr)?,
        ip_family,
    })
}

/// Reads one of `choices`, in any letter case.
fn choice<'a, T: Copy>(choices: &'a [(&str, T)]) -> impl Fn(&str) -> Result<T, String> + 'a {
    move |typed| {
        let (typed, names) = (typed.to_ascii_lowercase(), choices.iter().map(|(name, _)| *name));
        choices.iter().find(|(name, _)| *name == typed).map(|(_, value)| *value).ok_or_else(|| {
            let hint =
                closest(&typed, names.clone()).map(|meant| format!("did you mean {meant}? ")).unwrap_or_default();
            format!("{hint}the choices are {}", join(names, ", "))
        })
    }
}

pub(super) fn variant<T: VariantArray + Copy + Into<&'static str>>(typed: &str) -> Result<T, String> {
    choice(&Vec::from_iter(T::VARIANTS.iter().map(|variant| ((*variant).into(), *variant))))(typed)
}

pub(super) fn positive_duration(text: &str) -> Result<Duration, String> {
    parse_duration(text)
        .and_then(|duration| if duration.is_zero() { Err("it must be above zero".into()) } else { Ok(duration) })
}

fn url(text: &str, schemes: &[&str]) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| schemes.contains(&url.scheme()) && url.has_host());
    let url = url.ok_or_else(|| format!("write a URL such as {}://HOST:PORT", schemes[0]))?;
    if url.username().is_empty() && url.password().is_none() && url.query().is_none() {
        Ok(url)
    } else {
        Err("the URL must have no user, password or query".into())
    }
}

pub(super) fn cidr(text: &str) -> Result<IpNet, String> {
    text.parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
        .map_err(|_| "write an address, or a CIDR such as 10.0.0.0/8".into())
}

fn node_ip_source(text: &str) -> Result<NodeIpSource, String> {
    let meant_as_cidr = text
        .split_once('/')
        .is_some_and(|(address, _)| address.chars().all(|c| c.is_ascii_digit() || c == '.') || address.contains("::"));
    cidr(text)
        .map(NodeIpSource::Cidr)
        .or_else(|why| if meant_as_cidr { Err(why) } else { Ok(NodeIpSource::Name(text.to_owned())) })
}

fn fixed_label(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("write KEY=VALUE")?;
    if value.contains('=') {
        return Err(format!("a label's value cannot hold =; {USE_COMMAS}"));
    }
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}

fn host_label_key(key: &str) -> Result<String, String> {
    match labels::key_refusal(key) {
        None if labels::has_fixed_meaning(key) => Err("that label has another meaning; choose a key of its own".into()),
        None => Ok(key.to_owned()),
        Some(_) => Err("write a label key outside kubernetes.io and k8s.io, such as example.org/host".into()),
    }
}

fn label_key(text: &str) -> Result<String, String> {
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c)) {
        Ok(text.to_owned())
    } else {
        Err(format!("a label's key has only letters, digits and -_./; {USE_COMMAS}"))
    }
}

fn tag_label(text: &str) -> Result<TagLabel, String> {
    let (tag, label) = text.rsplit_once('=').map_or((text, None), |(tag, label)| (tag.trim(), Some(label.trim())));
    if tag.is_empty() || label == Some("") {
        return Err("write KEY or KEY=LABEL".into());
    } else if text.split_once('=').is_some_and(|(_, after)| after.trim().contains(char::is_whitespace)) {
        return Err(USE_COMMAS.into());
    }
    Ok(TagLabel { tag: tag.to_owned(), label: label.map_or_else(|| labels::key_for_tag(tag), str::to_owned) })
}

fn node_name(text: &str) -> Result<String, String> {
    let name = text.to_ascii_lowercase();
    if labels::clean_node_name(&name) == name {
        Ok(name)
    } else {
        Err("a Node's name has only letters, digits, hyphens and dots".into())
    }
}

fn listen_address(text: &str) -> Result<SocketAddr, String> {
    let spelled_out = match text.split_once(':') {
        Some(("", port)) => format!("0.0.0.0:{port}"),
        Some(("localhost", port)) => format!("127.0.0.1:{port}"),
        _ => text.to_owned(),
    };
    spelled_out.parse().map_err(|_| "write an IP address and a port, such as 127.0.0.1:19743".into())
}
