//! The config file of Proxmox's cloud controller and CSI plugin.

use secrecy::SecretString;
use serde::Deserialize;
use serde::de::IgnoredAny;
use url::Url;

use crate::cloud::CloudContext;
use crate::cloud::common::api::{below, web_url};
use crate::config::{ConfigError, typed_text};
use crate::model::text::excerpt;

/// They are all asked at once.
const MOST_CLUSTERS: usize = 64;

pub struct ClusterConfig {
    pub region: String,
    /// With `/api2/json`.
    pub url: Url,
    pub token_id: String,
    pub token_secret: SecretString,
    pub insecure: bool,
    pub ca: Option<Vec<u8>>,
    pub zone_is_ha_group: bool,
}

/// Its other features do not bear on what a VM is.
#[derive(Deserialize)]
struct Features {
    ha_group: Option<bool>,
}

#[derive(Default, Deserialize)]
struct File {
    features: Option<Features>,
    clusters: Option<Vec<Entry>>,
    #[serde(flatten)]
    _others: IgnoredAny,
}

#[derive(Deserialize)]
struct Entry {
    url: Option<String>,
    region: Option<String>,
    insecure: Option<bool>,
    ca_file: Option<String>,
    token_id: Option<String>,
    token_id_file: Option<String>,
    token_secret: Option<String>,
    token_secret_file: Option<String>,
    username: Option<String>,
    /// With this, serde refuses a repeated key, which is how a cluster without its `-` looks.
    #[serde(flatten)]
    _others: IgnoredAny,
}

/// Empty if there is no file, or it lists no cluster.
pub fn clusters(context: &CloudContext) -> Result<Vec<ClusterConfig>, ConfigError> {
    let error = |why: String| context.config.error("", &why);
    let File { features, clusters, .. } = context.config.yaml()?.unwrap_or_default();
    let (entries, zone_is_ha_group) =
        (clusters.unwrap_or_default(), features.and_then(|features| features.ha_group) == Some(true));
    if entries.len() > MOST_CLUSTERS {
        return Err(error(format!("it lists more than the limit of {MOST_CLUSTERS} clusters")));
    }
    let mut clusters: Vec<ClusterConfig> = Vec::new();
    for (number, entry) in (1..).zip(entries) {
        let cluster =
            entry.check(context, zone_is_ha_group).map_err(|why| error(format!("cluster {number}: {why}")))?;
        if clusters.iter().any(|other| other.region == cluster.region) {
            return Err(error(format!("two clusters have the region {}; give each its own", excerpt(&cluster.region))));
        }
        clusters.push(cluster);
    }
    Ok(clusters)
}

fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().map(str::trim).filter(|value| !value.is_empty())
}

impl Entry {
    fn check(&self, context: &CloudContext, zone_is_ha_group: bool) -> Result<ClusterConfig, String> {
        let read = |key: &str, path| context.read_named(path).map_err(|failure| format!("{key}: {failure}"));
        let token_part = |key: &str, value, file| match (given(value), given(file)) {
            (Some(value), None) => Ok(value.to_owned()),
            (None, Some(path)) => {
                let text = Some(typed_text(&read(&format!("{key}_file"), path)?)?);
                given(&text).map(str::to_owned).ok_or_else(|| format!("{key}_file: {path} is empty"))
            }
            (None, None) if self.username.is_some() => {
                Err("username and password are not supported; give an API token as token_id and token_secret".into())
            }
            _ => Err(format!("it needs either {key} or {key}_file")),
        };
        let url = given(&self.url).and_then(web_url).ok_or("it needs a url, such as https://HOST:8006/api2/json")?;
        let token_id = token_part("token_id", &self.token_id, &self.token_id_file)?;
        if !token_id.contains('@') || !token_id.contains('!') {
            return Err("token_id must have the form USER@REALM!NAME".into());
        }
        Ok(ClusterConfig {
            region: given(&self.region).ok_or("it needs a region, which is a name of your choice")?.to_owned(),
            url: if url.path() == "/" { below(&url, &["api2", "json"]) } else { url },
            token_id,
            token_secret: token_part("token_secret", &self.token_secret, &self.token_secret_file)?.into(),
            zone_is_ha_group,
            insecure: self.insecure.unwrap_or_default(),
            ca: given(&self.ca_file).map(|path| read("ca_file", path)).transpose()?,
        })
    }
}
