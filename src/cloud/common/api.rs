//! What the clients of the clouds' APIs share.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::{SignedDuration, Timestamp};
use percent_encoding::{AsciiSet, utf8_percent_encode};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::config::{CloudConfig, ConfigError};
use crate::model::text::join;
use crate::net::{ApiError, Reply};

pub const USUAL_REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

/// For a cloud whose config has no key for a CA file.
pub const SYSTEM_CA_ADVICE: &str = "add the API's CA to the system's trust store, or name its file in SSL_CERT_FILE";

pub fn web_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()))
}

pub fn below(base: &Url, path: &[&str]) -> Url {
    let mut url = base.clone();
    if let Ok(mut parts) = url.path_segments_mut() {
        parts.pop_if_empty().extend(path);
    }
    url
}

/// `section.key` as a message names it: "api-url in /etc/kubernetes/cloud.conf".
pub fn key_in(config: &CloudConfig, name: &str) -> String {
    format!("{} in {}", name.rsplit('.').next().unwrap_or(name), config.path)
}

/// Reads a switch that turns the checking of certificates off, and warns if it does.
pub fn is_insecure(config: &CloudConfig, name: &str) -> Result<bool, ConfigError> {
    let insecure = config.boolean(name)?;
    if insecure {
        tracing::warn!("{}: the API's certificates are not verified", key_in(config, name));
    }
    Ok(insecure)
}

/// For a well-formed reply that is not the answer to what was asked.
pub fn foreign_reply(reply: &Reply, service: &str, url_setting: &str) -> ApiError {
    ApiError::BadReply(format!(
        "{} did not answer as {service} does; check {url_setting}, and any proxy",
        reply.place()
    ))
}

/// The key and value of a tag that is only a word: `key=value`, or `key` for `true`.
pub fn plain_tag(tag: &str) -> (String, String) {
    let (key, value) = tag.split_once('=').unwrap_or((tag, "true"));
    (key.to_owned(), value.to_owned())
}

/// `name=value&…`, sorted by name, with the values percent-encoded.
pub fn sorted_query(parameters: &[(&str, &str)], encoded: &'static AsciiSet) -> String {
    let mut parameters = parameters.to_vec();
    parameters.sort_unstable();
    join(parameters.iter().map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, encoded))), "&")
}

/// The HMAC of `text`, in Base64.
pub fn sign(algorithm: hmac::Algorithm, secret: &SecretString, text: &str) -> String {
    STANDARD.encode(hmac::sign(&hmac::Key::new(algorithm, secret.expose_secret().as_bytes()), text.as_bytes()))
}

/// The time by a server that refuses a request whose signed date is off.
#[derive(Default)]
pub struct ServerClock {
    seconds_ahead: AtomicI64,
}

impl ServerClock {
    /// Less than this may be only the reply's delay.
    const SMALLEST_STEP: i64 = 30;
    /// Whoever answers must not get a signature that is valid for days.
    const LARGEST_DRIFT: i64 = 30 * 60;

    pub fn now(&self) -> Timestamp {
        Timestamp::now() + SignedDuration::from_secs(self.seconds_ahead.load(Ordering::Relaxed))
    }

    /// Takes the time from a refusal. True if it differs enough for the request to be worth signing again.
    pub fn correct(&self, reply: &Reply) -> bool {
        let Some(theirs) = reply.server_time().and_then(|time| Timestamp::try_from(time).ok()) else { return false };
        let ahead = theirs.duration_since(Timestamp::now()).as_secs();
        ahead.abs() <= Self::LARGEST_DRIFT
            && (self.seconds_ahead.swap(ahead, Ordering::Relaxed) - ahead).abs() >= Self::SMALLEST_STEP
    }
}
