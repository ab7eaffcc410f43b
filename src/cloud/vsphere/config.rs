//! The config file of vSphere's cloud controller, in YAML or INI. Keys that only its other users need are ignored.

use std::collections::BTreeMap;
use std::net::Ipv6Addr;

use secrecy::SecretString;
use serde::Deserialize;
use url::Url;

use super::api::can_carry;
use super::secrets::Folders;
use crate::cloud::CloudContext;
use crate::cloud::common::api::web_url;
use crate::config::{CloudConfig, ConfigError};
use crate::model::text::excerpt;
use crate::net::{Thumbprint, Tls};

/// They are all asked at once.
const MAX_VCENTERS: usize = 64;

pub struct VCenterConfig {
    /// The host, and the port unless it is the usual one.
    pub name: String,
    pub url: Url,
    pub user: String,
    pub password: SecretString,
    /// None means all.
    pub datacenters: Vec<String>,
    pub tls: Tls,
}

/// The tag categories that name a VM's zone and region.
#[derive(Clone)]
pub struct Categories {
    pub zone: String,
    pub region: String,
}

#[derive(Default, Deserialize)]
struct File {
    global: Option<Section>,
    vcenter: Option<BTreeMap<String, Option<Section>>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Section {
    server: Option<String>,
    port: Option<String>,
    user: Option<String>,
    password: Option<String>,
    datacenters: Option<Vec<String>>,
    insecure_flag: Option<bool>,
    /// The controller's chart writes the INI spelling into YAML.
    #[serde(alias = "ca-file")]
    ca_file: Option<String>,
    thumbprint: Option<String>,
    secret_name: Option<String>,
    secrets_directory: Option<String>,
}

/// Empty if the config names no vCenter, or gives none of them credentials.
pub fn vcenters(context: &CloudContext) -> Result<Vec<VCenterConfig>, ConfigError> {
    let config = &context.config;
    let (global, mut entries) = match config.yaml::<File>()? {
        Some(file) => {
            let entries = file.vcenter.into_iter().flatten().map(|(name, entry)| (name, entry.unwrap_or_default()));
            (file.global.unwrap_or_default(), entries.collect())
        }
        None => ini_sections(config)?,
    };
    let global = Section::from_variables(context)?.or(&global);
    let only_in_global = global
        .server
        .clone()
        .filter(|server| !entries.iter().any(|(name, entry)| entry.server.as_ref().unwrap_or(name) == server));
    entries.extend(only_in_global.map(|server| (server, Section::default())));
    if entries.len() > MAX_VCENTERS {
        return Err(config.error("", &format!("it lists more than the limit of {MAX_VCENTERS} vCenters")));
    }

    let (mut vcenters, mut without_credentials) = (Vec::<VCenterConfig>::new(), None);
    for (name, entry) in entries {
        let server = given(&entry.server).unwrap_or(&name).to_owned();
        let error = |why: &str| config.error("", &format!("vCenter {}: {why}", shown(&server)));
        match entry.or(&global).check(&server, context).map_err(|why| error(&why))? {
            Some(vcenter) => add(&mut vcenters, vcenter).map_err(error)?,
            None => without_credentials = Some(error("it needs user and password, as the other vCenters have them")),
        }
    }
    without_credentials.filter(|_| !vcenters.is_empty()).map_or(Ok(vcenters), Err)
}

/// Several entries may name one server, each with other datacenters.
fn add(vcenters: &mut Vec<VCenterConfig>, vcenter: VCenterConfig) -> Result<(), &'static str> {
    match vcenters.iter_mut().find(|known| known.name == vcenter.name) {
        None => vcenters.push(vcenter),
        Some(known) if known.user != vcenter.user => {
            return Err("it is listed with two users; list it once, with a user that may read all its nodes");
        }
        Some(known) if known.datacenters.is_empty() || vcenter.datacenters.is_empty() => known.datacenters.clear(),
        Some(known) => known.datacenters.extend(vcenter.datacenters),
    }
    Ok(())
}

/// As with the controller, one category alone gives no label.
pub fn categories(context: &CloudContext) -> Result<Option<Categories>, ConfigError> {
    let read = |variable, key| Ok(context.host.variable(variable).or(context.config.string(key)?));
    match (read("VSPHERE_LABEL_ZONE", "labels.zone")?, read("VSPHERE_LABEL_REGION", "labels.region")?) {
        (Some(zone), Some(region)) => Ok(Some(Categories { zone, region })),
        (None, None) => Ok(None),
        _ => {
            let why = "labels must name the tag categories of both zone and region, or neither label is made";
            tracing::warn!("{}", context.config.error("", why));
            Ok(None)
        }
    }
}

fn ini_sections(config: &CloudConfig) -> Result<(Section, Vec<(String, Section)>), ConfigError> {
    let read = |(name, keys): (String, CloudConfig)| Ok((name, Section::from_ini(&keys, "virtualcenter")?));
    let entries = config.subsections("virtualcenter").into_iter().map(read).collect::<Result<_, _>>()?;
    Ok((Section::from_ini(config, "global")?, entries))
}

fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().map(str::trim).filter(|value| !value.is_empty())
}

fn split(list: String) -> Vec<String> {
    list.split(',').map(str::to_owned).collect()
}

/// Without what stands before an `@`, which may be a password.
fn shown(server: &str) -> String {
    excerpt(server.rsplit('@').next().unwrap_or_default())
}

impl Section {
    fn from_ini(config: &CloudConfig, section: &str) -> Result<Self, ConfigError> {
        let text = |key: &str| config.string(&format!("{section}.{key}"));
        let insecure_flag = format!("{section}.insecure-flag");
        Ok(Self {
            server: text("server")?,
            port: text("port")?,
            user: text("user")?,
            password: text("password")?,
            datacenters: text("datacenters")?.map(split),
            insecure_flag: config.has(&insecure_flag).then(|| config.boolean(&insecure_flag)).transpose()?,
            ca_file: text("ca-file")?,
            thumbprint: text("thumbprint")?,
            secret_name: text("secret-name")?,
            secrets_directory: text("secrets-directory")?,
        })
    }

    fn from_variables(context: &CloudContext) -> Result<Self, ConfigError> {
        let text = |name: &str| context.host.variable(&format!("VSPHERE_{name}"));
        let switch = |text: String| crate::config::parse_switch(&text);
        let insecure_flag = text("INSECURE").map(switch).transpose();
        Ok(Self {
            server: text("VCENTER"),
            port: text("VCENTER_PORT"),
            user: text("USER"),
            password: text("PASSWORD"),
            datacenters: text("DATACENTER").map(split),
            insecure_flag: insecure_flag.map_err(|why| ConfigError(format!("VSPHERE_INSECURE: {why}")))?,
            ca_file: text("CAFILE"),
            thumbprint: text("THUMBPRINT"),
            secret_name: None,
            secrets_directory: text("SECRETS_DIRECTORY"),
        })
    }

    /// Fills what is missing or empty.
    fn or(self, other: &Self) -> Self {
        let other = other.clone();
        let text =
            |own: Option<String>, other: Option<String>| own.into_iter().chain(other).find(|text| !text.is_empty());
        Self {
            server: text(self.server, other.server),
            port: text(self.port, other.port),
            user: text(self.user, other.user),
            password: text(self.password, other.password),
            datacenters: self.datacenters.filter(|names| !names.is_empty()).or(other.datacenters),
            insecure_flag: self.insecure_flag.or(other.insecure_flag),
            ca_file: text(self.ca_file, other.ca_file),
            thumbprint: text(self.thumbprint, other.thumbprint),
            secret_name: text(self.secret_name, other.secret_name),
            secrets_directory: text(self.secrets_directory, other.secrets_directory),
        }
    }

    /// `None` without credentials.
    fn check(self, server: &str, context: &CloudContext) -> Result<Option<VCenterConfig>, String> {
        let url = self.url(server)?;
        let Some((user, password)) = self.credentials(server, context)? else { return Ok(None) };
        if user.starts_with("-----BEGIN") {
            return Err("a login by certificate is not supported; give a user's name and password".into());
        } else if !user.chars().chain(password.chars()).all(can_carry) {
            return Err("user or password holds a control character, which no request can carry; remove it".into());
        }
        let datacenters = self.datacenters.iter().flatten().map(|name| name.trim().to_owned());
        let name = url[url::Position::BeforeHost..url::Position::AfterPort].to_owned();
        Ok(Some(VCenterConfig {
            tls: self.tls(&name, context)?,
            datacenters: datacenters.filter(|name| !name.is_empty()).collect(),
            password: password.into(),
            name,
            url,
            user,
        }))
    }

    fn url(&self, server: &str) -> Result<Url, &'static str> {
        let with_scheme = match server.parse::<Ipv6Addr>() {
            Ok(address) => format!("https://[{address}]"),
            Err(_) if server.contains("://") => server.to_owned(),
            Err(_) => format!("https://{server}"),
        };
        let is_plain = |url: &Url| {
            url.username().is_empty() && url.password().is_none() && matches!(url.path(), "/" | "/sdk" | "/sdk/")
        };
        let mut url = web_url(&with_scheme).filter(is_plain).ok_or("server must be a host's name or address")?;
        if let Some(port) = given(&self.port).filter(|port| *port != "0" && url.port().is_none()) {
            let port = port.parse().map_err(|_| "port must be a number up to 65535")?;
            url.set_port(Some(port)).map_err(|()| "server must be a host's name or address")?;
        }
        url.join("/").map_err(|_| "server must be a host's name or address")
    }

    /// A Secret's files come before the config's own keys, as with the controller.
    fn credentials(&self, server: &str, context: &CloudContext) -> Result<Option<(String, String)>, String> {
        let folders = Folders::new(context, given(&self.secrets_directory), self.secret_name.is_some());
        match (folders.credentials_for(server)?, given(&self.user), &self.password) {
            (Some(credentials), ..) => Ok(Some(credentials)),
            (None, Some(user), Some(password)) => Ok(Some((user.to_owned(), password.clone()))),
            (None, None, Some(_)) => Err("it has a password but no user; add user".into()),
            (None, _, None) => Ok(None),
        }
    }

    fn tls(&self, name: &str, context: &CloudContext) -> Result<Tls, String> {
        let (ca_key, insecure_key) =
            if context.config.is_yaml { ("caFile", "insecureFlag") } else { ("ca-file", "insecure-flag") };
        let place = place(name, context);
        let insecure = self.insecure_flag.unwrap_or_default();
        if insecure {
            tracing::warn!("{insecure_key} for {place}: the API's certificates are not verified");
        }
        let read = |path| context.read_named(path).map_err(|failure| format!("{ca_key}: {failure}"));
        let ca = given(&self.ca_file).map(read).transpose()?;
        let parse = |text| Thumbprint::parse(text).ok_or("thumbprint must be a SHA-1 or SHA-256 hash, as in AB:CD:…");
        let thumbprint = given(&self.thumbprint).map(parse).transpose()?;
        let ca_advice = match (&thumbprint, &ca) {
            (Some(_), _) => format!("nor does it have the thumbprint for {place}, so check that"),
            (None, Some(_)) => format!("check {ca_key} for {place}"),
            (None, None) => format!("set {ca_key} or thumbprint for {place}"),
        };
        Ok(Tls { ca, thumbprint, insecure, ca_advice, ..Tls::default() })
    }
}

/// As in "vCenter vc.example.org in /etc/kubernetes/vsphere.conf".
pub fn place(name: &str, context: &CloudContext) -> String {
    let path = &context.config.path;
    format!("vCenter {name} in {}", if path.is_empty() { "the VSPHERE_* variables" } else { path })
}
