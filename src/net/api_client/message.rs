//! A request to a cloud's API, and its reply.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use reqwest::{Method, StatusCode};
use serde::de::DeserializeOwned;
use url::Url;

use super::{cooldown, place};
use crate::host::json_size;
use crate::model::text::is_markup;
use crate::net::ApiError;

/// Beyond this, the clock is named as a likely cause of a refusal.
const TOLERATED_SKEW: Duration = Duration::from_secs(120);

/// Header values and the body are treated as secret.
pub struct Request {
    pub(super) method: Method,
    pub(super) url: Url,
    pub(super) headers: Vec<(&'static str, String)>,
    pub(super) body: Option<String>,
    pub(super) url_setting: Option<String>,
}

impl Request {
    pub fn get(url: Url) -> Self {
        Self { method: Method::GET, url, headers: Vec::new(), body: None, url_setting: None }
    }

    pub fn post(url: Url, content_type: &str, body: String) -> Self {
        Self { method: Method::POST, body: Some(body), ..Self::get(url) }.header("content-type", content_type)
    }

    pub fn delete(url: Url) -> Self {
        Self { method: Method::DELETE, ..Self::get(url) }
    }

    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    /// For a URL that does not come from the client's own setting: what to check if it leads nowhere.
    pub fn chosen_by(self, setting: &str) -> Self {
        Self { url_setting: Some(setting.to_owned()), ..self }
    }
}

/// A reply of any status. Redirects are not followed, since they would carry a token elsewhere.
pub struct Reply {
    pub status: StatusCode,
    /// The status line's words, unless they are the standard ones.
    pub reason: Option<String>,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    pub(super) url: Url,
    /// What to check if the URL is wrong.
    pub url_setting: String,
}

impl Reply {
    /// The URL without its query, which may hold a key or a signature.
    pub fn place(&self) -> String {
        place(&self.url)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The failure gives only a position, since serde's own words can quote a value.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        let is_markup = is_markup(&self.body);
        if let Some(excess) = json_size::excess(&self.body, json_size::REPLY_BUDGET).filter(|_| !is_markup) {
            let (place, limit) = (self.place(), json_size::REPLY_BUDGET >> 20);
            let why =
                format!("the reply of {place} is too large: it holds {excess}; the limit is {limit} MiB once parsed");
            return Err(ApiError::TooLarge(why));
        }
        serde_json::from_slice(&self.body).map_err(|error| {
            let what = if is_markup {
                "HTML or XML".into()
            } else {
                format!("unexpected content at line {}, column {}", error.line(), error.column())
            };
            let message = format!(
                "{} answered {} with {what} in place of the API's JSON; check the URL and any proxy",
                self.place(),
                self.status
            );
            ApiError::BrokenReply { message, source: None }
        })
    }

    /// By its `Date` header.
    pub fn server_time(&self) -> Option<SystemTime> {
        cooldown::server_time(&self.headers)
    }

    pub(super) fn clock_advice(&self) -> Option<String> {
        let skew = SystemTime::now().duration_since(self.server_time()?).unwrap_or_else(|behind| behind.duration());
        (skew > TOLERATED_SKEW).then(|| {
            format!(
                "; this machine's clock is {} minutes off the server's, so check time synchronisation",
                skew.as_secs() / 60
            )
        })
    }
}
