//! The SDK's config file, which holds the keys and the endpoint.

use std::collections::BTreeMap;
use std::path::Path;

use secrecy::SecretString;
use url::Url;

use crate::cloud::common::api::web_url;
use crate::cloud::{CONFIG_LIMIT, CloudContext};
use crate::config::{ConfigError, typed_text, yaml};
use crate::host::read_given;
use crate::model::Failure;

const NAMED_PATH: &str = "global.qyconfigpath";
/// Where today's controller reads it.
const SYSTEM_PATH: &str = "/etc/qingcloud/config.yaml";
const KEY_ID: &str = "qy_access_key_id";
const SECRET: &str = "qy_secret_access_key";

pub struct SdkConfig {
    pub path: String,
    pub key_id: String,
    pub secret: SecretString,
    pub zone: Option<String>,
    pub endpoint: Url,
}

impl SdkConfig {
    /// `None` if there is no file, or it has no keys.
    pub fn find(context: &CloudContext) -> Result<Option<Self>, ConfigError> {
        if let Some(path) = context.config.string(NAMED_PATH)? {
            let bytes =
                context.read_named(&path).map_err(|failure| context.config.error(NAMED_PATH, &failure.to_string()))?;
            return Self::parse(&path, &bytes);
        }
        let system = std::iter::once((SYSTEM_PATH.to_owned(), context.host.root.read(SYSTEM_PATH, CONFIG_LIMIT)));
        let personal = context.host.variable("HOME").into_iter().map(|home| {
            let path = format!("{home}/.qingcloud/config.yaml");
            let bytes = read_given(Path::new(&path), CONFIG_LIMIT);
            (path, bytes)
        });
        let mut unreadable = None;
        for (path, bytes) in system.chain(personal) {
            match bytes {
                Ok(bytes) => return Self::parse(&path, &bytes),
                Err(Failure::Absent(_)) => {}
                Err(failure) => unreadable = unreadable.or(Some(ConfigError(failure.to_string()))),
            }
        }
        unreadable.map_or(Ok(None), Err)
    }

    fn parse(path: &str, bytes: &[u8]) -> Result<Option<Self>, ConfigError> {
        let error = |why: &str| ConfigError(format!("{path}: {why}"));
        let keys: Option<BTreeMap<String, Option<String>>> =
            typed_text(bytes).and_then(yaml::parse).map_err(|why| error(&why))?;
        let value = |name: &str| {
            let (_, value) = keys.iter().flatten().find(|(key, _)| key.eq_ignore_ascii_case(name))?;
            value.as_deref().map(str::trim).filter(|value| !value.is_empty())
        };
        let (key_id, secret) = match (value(KEY_ID), value(SECRET)) {
            (Some(key_id), Some(secret)) => (key_id.to_owned(), secret.into()),
            (None, None) => return Ok(None),
            _ => return Err(error(&format!("it needs both {KEY_ID} and {SECRET}"))),
        };
        let (protocol, host) = (value("protocol").unwrap_or("https"), value("host").unwrap_or("api.qingcloud.com"));
        let port = value("port").map(|port| format!(":{port}")).unwrap_or_default();
        let mut endpoint = web_url(&format!("{protocol}://{host}{port}"))
            .filter(|url| url.path() == "/" && url.query().is_none() && url.fragment().is_none())
            .ok_or_else(|| error("protocol must be https or http, host a bare name or address, and port a number"))?;
        endpoint.set_path(&single_slashes(value("uri").unwrap_or("/iaas")));
        Ok(Some(Self { path: path.to_owned(), key_id, secret, zone: value("zone").map(str::to_owned), endpoint }))
    }
}

/// As the Go SDK sends a path, and so signs it.
fn single_slashes(path: &str) -> String {
    let mut chars: Vec<char> = path.chars().collect();
    chars.dedup_by(|a, b| (*a, *b) == ('/', '/'));
    chars.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    #[test]
    fn the_samples_give_their_endpoint_zone_and_secret() {
        let samples = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/qingcloud");
        let read = |name: &str| std::fs::read(format!("{samples}/{name}")).unwrap();
        let expected: serde_json::Value = serde_json::from_slice(&read("expected.json")).unwrap();
        for name in ["config/config-minimal.yaml", "config/config-private.yaml"] {
            let config = SdkConfig::parse(name, &read(name)).unwrap().unwrap();
            assert_eq!(Some(config.endpoint), web_url(expected[name]["endpoint"].as_str().unwrap()));
            assert_eq!(expected[name]["zone"], config.zone.unwrap());
            assert_eq!(expected[name]["secret"], config.secret.expose_secret());
        }
    }

    #[test]
    fn a_secret_that_looks_like_a_number_stays_text() {
        let config = SdkConfig::parse("", b"qy_access_key_id: K\nqy_secret_access_key: 0123\nuri: //iaas//").unwrap();
        let config = config.unwrap();
        assert_eq!((config.secret.expose_secret(), config.endpoint.path()), ("0123", "/iaas/"));
    }
}
