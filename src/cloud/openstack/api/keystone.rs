//! Logging in to Keystone, v3 or v2.0.

use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use secrecy::{ExposeSecret, SecretString};
use tokio::time::Instant;
use url::Url;

use super::catalog::{Endpoint, Service, Wanted};
use super::credentials::Credentials;
use super::{JSON, below, faults, message, refusal, versions};
use crate::cloud::common::lenient::{List, Text, lenient_structs};
use crate::net::{ApiClient, ApiError, Reply, Request};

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
    pub project_id: Option<String>,
    pub renew_at: Instant,
}

impl Session {
    /// For a token that is sent straight to Nova.
    pub fn without_keystone(token: SecretString, nova: Endpoint) -> Self {
        Self { token, nova, project_id: None, renew_at: Instant::now() + LONGEST_USE }
    }
}

lenient_structs! {
    /// Keystone v3 answers with the first, and v2.0 with the second.
    struct Login { token: Token, access: Access }
    struct Token { expires_at: Text, catalog: List<Service>, project: Project }
    struct Access { token: OldToken, #[serde(rename = "serviceCatalog")] catalog: List<Service> }
    struct OldToken { id: Text, expires: Text, tenant: Project }
    struct Project { id: Text }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Version {
    V2,
    V3,
}

impl Version {
    fn of((major, _): versions::Number) -> Option<Self> {
        match major {
            2 => Some(Self::V2),
            3 => Some(Self::V3),
            _ => None,
        }
    }

    fn at(self, base: &Url) -> (Self, Url) {
        (self, below(base, &[if self == Self::V3 { "v3" } else { "v2.0" }]))
    }
}

impl Keystone {
    pub fn new(url: Url, url_origin: String, credentials: Credentials, wanted: Wanted) -> Self {
        Self { url, url_origin, credentials, wanted, discovered: OnceLock::new() }
    }

    pub async fn log_in(&self, client: &ApiClient) -> Result<Session, ApiError> {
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
                let body = self.credentials.v3_request().map_err(ApiError::Config)?;
                Request::post(below(url, &["auth", "tokens"]), JSON, body.to_string())
            }
            Version::V2 => Request::post(below(url, &["tokens"]), JSON, self.credentials.v2_request().to_string()),
        };
        let reply = client.send(request.header("accept", JSON)).await?;
        if !reply.status.is_success() {
            return Err(self.failure(client, &reply, *version));
        }

        let Login { token, access } = reply.json()?;
        let (id, expiry, catalog, project) = match version {
            Version::V3 => {
                let id = if is_check { Some(own_token) } else { reply.header("x-subject-token") };
                (id, token.expires_at, token.catalog, token.project)
            }
            Version::V2 => (access.token.id.get(), access.token.expires, access.catalog, access.token.tenant),
        };
        let id = id.ok_or_else(|| {
            ApiError::BadReply(format!("{} gave no token; check {}, and any proxy", reply.place(), self.url_origin))
        })?;
        client.conceal(id);
        let nova = self.wanted.find(&catalog);
        Ok(Session {
            token: id.into(),
            nova: nova.map_err(|why| ApiError::Config(format!("{}: {why}", reply.place())))?,
            project_id: project.id.owned(),
            renew_at: Instant::now() + useful_life(expiry.get(), &reply),
        })
    }

    fn failure(&self, client: &ApiClient, reply: &Reply, version: Version) -> ApiError {
        // Keystone's own 404 is about an application credential, a trust or a token.
        let is_unknown = reply.status == 404 && version == Version::V3 && faults(reply).contains_key("error");
        if is_unknown || [401, 403].contains(&reply.status.as_u16()) {
            return client.credentials_refused(reply, message(reply).as_deref(), &self.credentials.advice());
        }
        let advice = match version {
            _ if reply.status == 400 => self.credentials.advice(),
            Version::V2 => format!("check {}; current clouds have only /v3", self.url_origin),
            Version::V3 => format!("check {}", self.url_origin),
        };
        refusal(client, reply, &advice)
    }

    async fn discover(&self, client: &ApiClient) -> Result<(Version, Url), ApiError> {
        let (base, named) = split_version(&self.url);
        match named {
            _ if self.credentials.need_v3() => return Ok(Version::V3.at(&base)),
            Some(version) => return Ok(version.at(&base)),
            None => {}
        }
        let advice = format!("check {}, which usually ends in /v3", self.url_origin);
        let reply = client.send(versions::request(&base)).await?;
        if ![200, 300].contains(&reply.status.as_u16()) {
            return Err(refusal(client, &reply, &advice));
        }
        let none = || ApiError::BadReply(format!("{} offers neither Keystone v3 nor v2.0; {advice}", reply.place()));
        let offers = versions::offers(&reply, &base).into_iter();
        let offers = offers.filter_map(|(number, url)| Some((Version::of(number)?, url)));
        // Names without a domain can only be meant for v2.0.
        let preferred = if self.credentials.v3_request().is_ok() { Version::V3 } else { Version::V2 };
        offers.min_by_key(|(version, _)| *version != preferred).ok_or_else(none)
    }
}

/// The URL before its version, and that version.
pub fn split_version(url: &Url) -> (Url, Option<Version>) {
    let parts: Vec<&str> = url.path().split('/').collect();
    let Some(at) = parts.iter().rposition(|part| versions::number(part).and_then(Version::of).is_some()) else {
        return (url.clone(), None);
    };
    let mut base = url.clone();
    base.set_path(&parts[..at].join("/"));
    (base, versions::number(parts[at]).and_then(Version::of))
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
}
