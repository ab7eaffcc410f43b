//! HTTP and TLS to a cloud's API. No failure from here holds a query string or a secret.

use std::error::Error;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Certificate, Client, Identity, Method, StatusCode, redirect};
use secrecy::{ExposeSecret, SecretSlice, SecretString};
use serde::de::DeserializeOwned;
use url::{Position, Url};

use super::{Net, cooldown};
use crate::host::{json_size, lock, too_large};
use crate::model::Failure;
use crate::model::text::excerpt;

pub(super) const AGENT: &str = concat!("nodemeta/", env!("CARGO_PKG_VERSION"));
const REPLY_LIMIT: u64 = 16 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Beyond this, the clock is named as a likely cause of a refusal.
const TOLERATED_SKEW: Duration = Duration::from_secs(120);
/// The credentials, and room for tokens as they are renewed.
const MOST_SECRETS: usize = 32;

#[derive(Debug, Default)]
pub struct Tls {
    /// PEM certificates that replace the system's roots.
    pub ca: Option<Vec<u8>>,
    /// A client certificate and its key, in PEM.
    pub identity: Option<SecretSlice<u8>>,
    pub insecure: bool,
    /// What to do about an unknown issuer, as in "set ca-file in /etc/kubernetes/cloud.conf".
    pub ca_advice: String,
}

/// Header values and the body are treated as secret.
pub struct Request {
    method: Method,
    url: Url,
    headers: Vec<(&'static str, String)>,
    body: Option<String>,
    url_setting: Option<String>,
}

impl Request {
    pub fn get(url: Url) -> Self {
        Self { method: Method::GET, url, headers: Vec::new(), body: None, url_setting: None }
    }

    pub fn post(url: Url, content_type: &str, body: String) -> Self {
        Self { method: Method::POST, body: Some(body), ..Self::get(url) }.header("content-type", content_type)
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
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    url: Url,
    url_setting: String,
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
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        let is_markup = self.body.trim_ascii_start().starts_with(b"<");
        if let Some(excess) = json_size::excess(&self.body, json_size::REPLY_BUDGET).filter(|_| !is_markup) {
            return Err(Failure::Fatal(format!("the reply of {} is too large: it holds {excess}", self.place())));
        }
        serde_json::from_slice(&self.body).map_err(|error| {
            let what = if is_markup {
                "HTML or XML".into()
            } else {
                format!("unexpected content at line {}, column {}", error.line(), error.column())
            };
            Failure::retry(format!(
                "{} answered {} with {what} in place of the API's JSON; check the URL and any proxy",
                self.place(),
                self.status
            ))
        })
    }

    /// By its `Date` header.
    pub fn server_time(&self) -> Option<SystemTime> {
        cooldown::server_time(&self.headers)
    }

    fn clock_advice(&self) -> Option<String> {
        let skew = SystemTime::now().duration_since(self.server_time()?).unwrap_or_else(|behind| behind.duration());
        (skew > TOLERATED_SKEW).then(|| {
            format!(
                "; this machine's clock is {} minutes off the server's, so check time synchronisation",
                skew.as_secs() / 60
            )
        })
    }
}

/// Honours the usual proxy variables.
pub struct ApiClient {
    net: Arc<Net>,
    tls: Tls,
    request_timeout: Duration,
    /// What to check when no connection can be made, as in "auth-url in /etc/kubernetes/cloud.conf".
    url_setting: String,
    identity_advice: String,
    /// Built on first use: loading the system's roots takes longer than a whole local run.
    client: OnceLock<Client>,
    secrets: Mutex<Vec<SecretString>>,
}

impl ApiClient {
    pub fn new(net: Arc<Net>, tls: Tls, request_timeout: Duration, url_setting: String) -> Self {
        let identity_advice = "none can be set for this cloud".into();
        Self {
            net,
            tls,
            request_timeout,
            url_setting,
            identity_advice,
            client: OnceLock::new(),
            secrets: Mutex::default(),
        }
    }

    /// For a cloud whose config can name a client certificate: what to do when one is lacking or refused.
    pub fn with_identity_advice(self, identity_advice: String) -> Self {
        Self { identity_advice, ..self }
    }

    /// Keeps `secret` out of messages, even if a server echoes it.
    pub fn conceal(&self, secret: &str) {
        let mut secrets = lock(&self.secrets);
        if !secret.is_empty() && !secrets.iter().any(|known| known.expose_secret() == secret) {
            if secrets.len() == MOST_SECRETS {
                secrets.remove(MOST_SECRETS / 2);
            }
            secrets.push(secret.into());
        }
    }

    /// A server's own words, safe to show.
    pub fn quote(&self, words: &str) -> String {
        excerpt(
            &lock(&self.secrets)
                .iter()
                .fold(words.to_owned(), |words, secret| words.replace(secret.expose_secret(), "[secret]")),
        )
    }

    /// Sends the request once.
    pub async fn send(&self, request: Request) -> Result<Reply, Failure> {
        let Request { method, url, headers, body, url_setting } = request;
        let url_setting = url_setting.unwrap_or_else(|| self.url_setting.clone());
        self.net.may_send()?;
        self.net.cooldowns.check(&server(&url))?;
        let mut builder = self.client(&url)?.request(method.clone(), url.clone()).timeout(self.request_timeout);
        for (name, value) in headers {
            let mut value = HeaderValue::try_from(value).map_err(|_| {
                Failure::Fatal(format!("the {name} header cannot carry a control character; check the credentials"))
            })?;
            value.set_sensitive(true);
            builder = builder.header(name, value);
        }
        if let Some(body) = body {
            builder = builder.body(body);
        }
        self.net.api_requests.fetch_add(1, Ordering::Relaxed);
        *lock(&self.net.api_silence) = Some(self.silence(&url, &url_setting));
        let broken = |error| self.transport_failure(&url, &url_setting, error);
        let mut response = builder.send().await.map_err(broken)?;
        tracing::debug!("{method} {}: {}", place(&url), response.status());
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            if (body.len() + chunk.len()) as u64 > REPLY_LIMIT {
                return Err(Failure::Fatal(format!("the reply of {}: {}", place(&url), too_large(REPLY_LIMIT))));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Reply { status: response.status(), headers: std::mem::take(response.headers_mut()), body, url, url_setting })
    }

    /// The failure for a reply that is no answer: transient for 408, 429 and 5xx, else fatal with `advice`.
    /// `words` are the server's own, if it gave any.
    pub fn refusal(&self, reply: &Reply, words: Option<&str>, advice: &str) -> Failure {
        if reply.status.is_server_error()
            || matches!(reply.status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT)
        {
            self.busy(reply, words, None)
        } else {
            self.fatal(reply, words, advice)
        }
    }

    /// A transient failure. Nothing is sent to that server until its `Retry-After`, else `wait`, has passed.
    pub fn busy(&self, reply: &Reply, words: Option<&str>, wait: Option<Duration>) -> Failure {
        let asked = cooldown::retry_after(&reply.headers);
        let pause = asked.map(|pause| format!(", and asked for a pause of {}s", pause.as_secs())).unwrap_or_default();
        self.net.cooldowns.busy(&server(&reply.url), self.answered(reply, words) + &pause, asked.or(wait))
    }

    pub fn fatal(&self, reply: &Reply, words: Option<&str>, advice: &str) -> Failure {
        let advice = if reply.status.is_redirection() {
            &format!("redirects are not followed, so check {}", reply.url_setting)
        } else {
            advice
        };
        Failure::Fatal(format!("{}; {advice}{}", self.answered(reply, words), reply.clock_advice().unwrap_or_default()))
    }

    fn answered(&self, reply: &Reply, words: Option<&str>) -> String {
        let words = words.map(|words| format!(" ({})", self.quote(words))).unwrap_or_default();
        format!("{} answered {}{words}", reply.place(), reply.status.as_u16())
    }

    fn client(&self, url: &Url) -> Result<Client, Failure> {
        if let Some(client) = self.client.get() {
            return Ok(client.clone());
        }
        match self.build(true) {
            Ok(client) => Ok(self.client.get_or_init(|| client).clone()),
            // Plain HTTP works on a machine that has no CA bundle.
            Err(_) if url.scheme() == "http" => self.build(false),
            Err(failure) => Err(failure),
        }
    }

    fn build(&self, with_system_roots: bool) -> Result<Client, Failure> {
        let Tls { ca, identity, insecure, ca_advice } = &self.tls;
        let mut builder =
            Client::builder().user_agent(AGENT).redirect(redirect::Policy::none()).connect_timeout(CONNECT_TIMEOUT);
        if *insecure {
            builder = builder.tls_danger_accept_invalid_certs(true).tls_certs_only([]);
        } else if let Some(pem) = ca {
            let roots = Certificate::from_pem_bundle(pem).ok().filter(|roots| !roots.is_empty());
            builder = builder.tls_certs_only(
                roots.ok_or_else(|| Failure::Fatal(format!("the CA file holds no PEM certificate; {ca_advice}")))?,
            );
        } else if !with_system_roots {
            builder = builder.tls_certs_only([]);
        }
        if let Some(pem) = identity {
            let unusable = |_| {
                let rule = "the client certificate and its key must be PEM, and the key unencrypted";
                Failure::Fatal(format!("{rule}; {}", self.identity_advice))
            };
            builder = builder.identity(Identity::from_pem(pem.expose_secret()).map_err(unusable)?);
        }
        builder.build().map_err(|error| {
            let cause = root_cause(&error);
            let is_about_key = identity.is_some() && cause.contains("key");
            let advice = if is_about_key { &self.identity_advice } else { ca_advice };
            Failure::Fatal(format!("cannot set up TLS: {cause}; {advice}"))
        })
    }

    fn transport_failure(&self, url: &Url, url_setting: &str, error: reqwest::Error) -> Failure {
        let (server, error) = (server(url), error.without_url());
        let cause = root_cause(&error);
        let (tls_advice, cause) = (self.tls_advice(&cause, url_setting), self.quote(&cause));
        if let Some(advice) = tls_advice {
            Failure::Fatal(format!("TLS to {server} failed: {cause}; {advice}"))
        } else if error.is_timeout() {
            self.silence(url, url_setting)
        } else if error.is_connect() {
            Failure::retry(format!("cannot connect to {server}: {cause}; {}", self.path_advice(url, url_setting)))
        } else {
            Failure::retry(format!("the reply of {server} broke off: {cause}"))
        }
    }

    /// `None` unless `cause` is a fault of TLS that trying again would not mend.
    fn tls_advice(&self, cause: &str, url_setting: &str) -> Option<String> {
        let cause = cause.to_ascii_lowercase();
        let mentions = |words: &[&str]| words.iter().any(|word| cause.contains(word));
        Some(if mentions(&["alert: protocolversion", "peer is incompatible"]) {
            "the server must offer TLS 1.2 or 1.3, with a current cipher".into()
        } else if mentions(&["alert: handshakefailure"]) {
            format!("the server has no current cipher, or wants a client certificate; {}", self.identity_advice)
        } else if mentions(&["fatal alert"]) && mentions(&["certificate", "unknownca", "decrypterror"]) {
            format!("the server wants a client certificate that it trusts; {}", self.identity_advice)
        } else if mentions(&["corrupt message"]) {
            format!("that port does not speak TLS; check {url_setting}")
        } else if !mentions(&["certificate"]) {
            return None;
        } else if mentions(&["expired", "not valid yet", "notvalidyet"]) {
            "check this machine's clock, and the certificate's dates".into()
        } else if mentions(&["not valid for name", "notvalidforname"]) {
            format!("use a name that the certificate has in {url_setting}")
        } else if mentions(&["causedasendentity"]) {
            "the server shows a CA's certificate as its own; give it one that is signed by that CA".into()
        } else {
            self.tls.ca_advice.clone()
        })
    }

    fn silence(&self, url: &Url, url_setting: &str) -> Failure {
        Failure::retry(format!("{} gave no answer in time; {}", server(url), self.path_advice(url, url_setting)))
    }

    /// A proxy is named by its variable, since its URL may hold a password.
    fn path_advice(&self, url: &Url, url_setting: &str) -> String {
        let spellings = |kind: &str| [format!("{}_PROXY", kind.to_ascii_uppercase()), format!("{kind}_proxy")];
        let mut names = [url.scheme(), "all"].into_iter().flat_map(spellings);
        match names.find(|name| self.net.host.variable(name).is_some()) {
            Some(name) => format!("check {url_setting}, and the proxy in {name} unless no_proxy exempts this host"),
            None => format!("check {url_setting}, and any proxy or firewall"),
        }
    }
}

fn server(url: &Url) -> String {
    url[Position::BeforeHost..Position::AfterPort].to_owned()
}

fn place(url: &Url) -> String {
    format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPath])
}

pub fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
