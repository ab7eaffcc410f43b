//! Logging in to Keystone, v3 or v2.0.

use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use secrecy::{ExposeSecret, SecretString};
use tokio::time::Instant;
use url::Url;

use super::catalog::{Endpoint, Service, Wanted};
use super::credentials::Credentials;
use super::{JSON, Link, below, faults, refusal};
use crate::cloud::common::lenient::{List, Text, lenient_structs};
use crate::model::Failure;
use crate::net::{ApiClient, Reply, Request};

/// A token is renewed at least this often, whatever its expiry says.
const LONGEST_USE: Duration = Duration::from_secs(24 * 3600);

pub struct Keystone {
    url: Url,
    /// Where `url` was given, for messages.
    url_origin: String,
    credentials: Credentials,
    wanted: Wanted,
    discovered: OnceLock<(Version, Url)>,
}

pub struct Session {
    pub token: SecretString,
    pub nova: Endpoint,
    pub renew_at: Instant,
}

lenient_structs! {
    /// Keystone v3 answers with the first, and v2.0 with the second.
    struct Login { token: Token, access: Access }
    struct Token { expires_at: Text, catalog: List<Service> }
    struct Access { token: OldToken, #[serde(rename = "serviceCatalog")] catalog: List<Service> }
    struct OldToken { id: Text, expires: Text }

    struct VersionList { versions: Offers }
    struct Offers { values: List<Offer> }
    struct Offer { id: Text, status: Text, links: List<Link> }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Version {
    V2,
    V3,
}

impl Version {
    /// From a part of a path, or an id such as `v3.14`.
    fn named(word: &str) -> Option<Self> {
        let (major, minor) = word.split_once('.').unwrap_or((word, "0"));
        [("v2", Self::V2), ("v3", Self::V3)]
            .into_iter()
            .find_map(|(name, version)| (name == major && minor.parse::<u32>().is_ok()).then_some(version))
    }

    fn at(self, base: &Url) -> (Self, Url) {
        (self, below(base, &[if self == Self::V3 { "v3" } else { "v2.0" }]))
    }
}

impl Keystone {
    pub fn new(url: Url, url_origin: String, credentials: Credentials, wanted: Wanted) -> Self {
        Self { url, url_origin, credentials, wanted, discovered: OnceLock::new() }
    }

    pub async fn log_in(&self, client: &ApiClient) -> Result<Session, Failure> {
        let (version, url) = match self.discovered.get() {
            Some(known) => known,
            None => {
                let found = self.discover(client).await?;
                self.discovered.get_or_init(|| found)
            }
        };
        let own_token = self.credentials.secret.expose_secret();
        let is_check = *version == Version::V3 && self.credentials.are_a_ready_token();
        let request = match version {
            Version::V3 if is_check => Request::get(below(url, &["auth", "tokens"]))
                .header("x-auth-token", own_token)
                .header("x-subject-token", own_token),
            Version::V3 => {
                let body = self.credentials.v3_request().map_err(Failure::Fatal)?;
                Request::post(below(url, &["auth", "tokens"]), JSON, body.to_string())
            }
            Version::V2 => Request::post(below(url, &["tokens"]), JSON, self.credentials.v2_request().to_string()),
        };
        let reply = client.send(request.header("accept", JSON)).await?;
        if !reply.status.is_success() {
            // Keystone's own 404 is about an application credential, a trust or a token.
            let is_keystones = faults(&reply).contains_key("error");
            let advice = match reply.status.as_u16() {
                400 | 401 | 403 => self.credentials.advice(),
                404 if is_keystones && *version == Version::V3 => self.credentials.advice(),
                _ if *version == Version::V2 => format!("check {}; current clouds have only /v3", self.url_origin),
                _ => format!("check {}", self.url_origin),
            };
            return Err(refusal(client, &reply, &advice));
        }

        let Login { token, access } = reply.json()?;
        let (token, expiry, catalog) = match version {
            Version::V3 if is_check => (Some(own_token), token.expires_at, token.catalog),
            Version::V3 => (reply.header("x-subject-token"), token.expires_at, token.catalog),
            Version::V2 => (access.token.id.get(), access.token.expires, access.catalog),
        };
        let token = token.ok_or_else(|| {
            Failure::Fatal(format!("{} gave no token; check {}, and any proxy", reply.place(), self.url_origin))
        })?;
        client.conceal(token);
        let nova = self.wanted.find(&catalog).map_err(|why| Failure::Fatal(format!("{}: {why}", reply.place())))?;
        Ok(Session { token: token.into(), nova, renew_at: Instant::now() + useful_life(expiry.get(), &reply) })
    }

    async fn discover(&self, client: &ApiClient) -> Result<(Version, Url), Failure> {
        let (base, named) = split_version(&self.url);
        match named {
            _ if self.credentials.need_v3() => return Ok(Version::V3.at(&base)),
            Some(version) => return Ok(version.at(&base)),
            None => {}
        }
        let advice = format!("check {}, which usually ends in /v3", self.url_origin);
        let reply = client.send(Request::get(below(&base, &[""])).header("accept", JSON)).await?;
        if ![200, 300].contains(&reply.status.as_u16()) {
            return Err(refusal(client, &reply, &advice));
        }
        let none = || Failure::Fatal(format!("{} offers neither Keystone v3 nor v2.0; {advice}", reply.place()));
        best_offer(&reply.json().unwrap_or_default(), &base).ok_or_else(none)
    }
}

/// The URL before its version, and that version.
fn split_version(url: &Url) -> (Url, Option<Version>) {
    let parts: Vec<&str> = url.path().split('/').collect();
    let Some(at) = parts.iter().rposition(|part| Version::named(part).is_some()) else { return (url.clone(), None) };
    let mut base = url.clone();
    base.set_path(&parts[..at].join("/"));
    (base, Version::named(parts[at]))
}

fn best_offer(document: &VersionList, base: &Url) -> Option<(Version, Url)> {
    let usable = |offer: &&Offer| {
        let status = offer.status.get().unwrap_or_default().to_ascii_lowercase();
        ["stable", "current", "supported"].contains(&status.as_str())
    };
    let offers = document.versions.values.iter().filter(usable);
    let (version, offer) = offers
        .filter_map(|offer| Some((Version::named(offer.id.get()?)?, offer)))
        .max_by_key(|(version, _)| *version)?;
    // Behind a load balancer, Keystone often names itself by an inner host or by plain HTTP.
    let link = offer.links.iter().find(|link| link.rel.get() == Some("self"));
    let link = link.and_then(|link| super::web_url(link.href.get()?)).filter(|link| link.origin() == base.origin());
    Some(link.map_or_else(|| version.at(base), |link| (version, link)))
}

/// Nine tenths of the time left by the server's clock, since this machine's may be wrong.
fn useful_life(expiry: Option<&str>, reply: &Reply) -> Duration {
    let left = || {
        let expiry: jiff::Timestamp = expiry?.parse().ok()?;
        let now = reply.server_time().unwrap_or_else(SystemTime::now);
        // A token that has already expired shows a wrong clock. Nova's 401 will tell when it has ended.
        SystemTime::try_from(expiry).ok()?.duration_since(now).ok()
    };
    left().map_or(LONGEST_USE, |left| left.mul_f64(0.9).min(LONGEST_USE))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_version_in_the_url_is_recognised() {
        for (url, base, version) in [
            ("https://a.example/v3/", "https://a.example/", Some(Version::V3)),
            ("https://a.example/identity/v2.0", "https://a.example/identity", Some(Version::V2)),
            ("https://a.example/v3/auth/tokens", "https://a.example/", Some(Version::V3)),
            ("https://v3.example/v3.x/", "https://v3.example/v3.x/", None),
        ] {
            assert_eq!(split_version(&url.parse().unwrap()), (base.parse().unwrap(), version), "{url}");
        }
    }

    #[test]
    fn the_newest_stable_offer_is_taken_without_leaving_the_host() {
        let offer = |id, status, href| json!({"id": id, "status": status, "links": [{"rel": "self", "href": href}]});
        let best = |offers: &[Value]| {
            let base = "https://a.example/identity".parse().unwrap();
            let list = serde_json::from_value(json!({"versions": {"values": offers}})).unwrap();
            best_offer(&list, &base).map(|(_, url)| url.to_string())
        };
        let old = offer("v2.0", "stable", "https://a.example/old/v2.0/");
        let inner = offer("v3.14", "stable", "http://a.example/v3/");
        assert_eq!(best(&[inner, old.clone()]).unwrap(), "https://a.example/identity/v3");
        assert_eq!(best(&[offer("v3.0", "beta", ""), old]).unwrap(), "https://a.example/old/v2.0/");
        assert_eq!(best(&[]), None);
    }
}
