//! HTTP and TLS to a cloud's API. No failure from here holds a query string or a secret.

mod message;
mod pem;
mod secrets;
mod tls;
mod verifier;

use std::error::Error;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hyper::ext::ReasonPhrase;
use reqwest::header::HeaderValue;
use reqwest::{Client, Proxy, StatusCode, redirect};
use url::{Position, Url};

use super::refusals::Fingerprint;
use super::{ApiError, Net, cooldown, proxy};
use crate::host::{lock, too_large};
pub use message::{Reply, Request};
pub use pem::private_key;
use secrets::Secrets;
pub use tls::{ClientCertificate, Tls, TlsError};
pub use verifier::Thumbprint;

pub(super) const AGENT: &str = concat!("nodemeta/", env!("CARGO_PKG_VERSION"));
const REPLY_LIMIT: u64 = 16 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Honours the usual proxy variables.
pub struct ApiClient {
    net: Arc<Net>,
    tls: Tls,
    request_timeout: Duration,
    /// What to check when no connection can be made, as in "auth-url in /etc/kubernetes/cloud.conf".
    url_setting: String,
    identity_advice: String,
    /// Built on first use: loading the system's roots takes longer than a whole local run.
    tls_client: OnceLock<Client>,
    plain_client: OnceLock<Client>,
    secrets: Secrets,
    credentials: Fingerprint,
}

impl ApiClient {
    /// `credentials` are all that decides whether a login succeeds: the URL, the user, the secret and the scope.
    pub fn new(net: Arc<Net>, tls: Tls, request_timeout: Duration, url_setting: String, credentials: &[&str]) -> Self {
        let identity_advice = "none can be set for this cloud".into();
        Self {
            net,
            tls,
            request_timeout,
            url_setting,
            identity_advice,
            tls_client: OnceLock::new(),
            plain_client: OnceLock::new(),
            secrets: Secrets::default(),
            credentials: Fingerprint::of(credentials),
        }
    }

    /// For a cloud whose config can name a client certificate: what to do when one is missing or refused.
    pub fn with_identity_advice(self, identity_advice: String) -> Self {
        Self { identity_advice, ..self }
    }

    /// Keeps `secret` out of messages, even if a server echoes it.
    pub fn conceal(&self, secret: &str) {
        self.secrets.add(secret);
    }

    /// A server's own words, safe to show.
    pub fn quote(&self, words: &str) -> String {
        self.secrets.excerpt(words)
    }

    /// Sends the request once.
    pub async fn send(&self, request: Request) -> Result<Reply, ApiError> {
        let Request { method, url, headers, body, url_setting } = request;
        let url_setting = url_setting.unwrap_or_else(|| self.url_setting.clone());
        self.net.may_send().map_err(|why| ApiError::Offline(why.to_string()))?;
        self.net.refusals.check(&self.credentials)?;
        self.net.cooldowns.check(&server(&url))?;
        let mut builder = self.client(&url)?.request(method.clone(), url.clone()).timeout(self.request_timeout);
        for (name, value) in headers {
            let mut value = HeaderValue::try_from(value).map_err(|_| {
                ApiError::Config(format!("the {name} header cannot carry a control character; check the credentials"))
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
                return Err(ApiError::TooLarge(format!("the reply of {}: {}", place(&url), too_large(REPLY_LIMIT))));
            }
            body.extend_from_slice(&chunk);
        }
        let reason = response.extensions().get::<ReasonPhrase>();
        let reason = reason.map(|reason| String::from_utf8_lossy(reason.as_bytes()).into_owned());
        let headers = std::mem::take(response.headers_mut());
        Ok(Reply { status: response.status(), reason, headers, body, url, url_setting })
    }

    /// The failure for a reply that is no answer: transient for 408, 429 and 5xx, else fatal with `advice`.
    /// `words` are the server's own, if it gave any.
    pub fn refusal(&self, reply: &Reply, words: Option<&str>, advice: &str) -> ApiError {
        if reply.status.is_server_error()
            || matches!(reply.status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT)
        {
            self.busy(reply, words, None)
        } else {
            self.fatal(reply, words, advice)
        }
    }

    /// A transient failure. Nothing is sent to that server until its `Retry-After`, else `wait`, has passed.
    pub fn busy(&self, reply: &Reply, words: Option<&str>, wait: Option<Duration>) -> ApiError {
        let asked = cooldown::retry_after(&reply.headers);
        let pause = asked.map(|pause| format!(", and asked for a pause of {}s", pause.as_secs())).unwrap_or_default();
        let message = self.answered(reply, words) + &pause;
        let retry_after = self.net.cooldowns.start(&server(&reply.url), &message, asked.or(wait));
        match reply.status.as_u16() {
            413 | 429 => ApiError::RateLimited { message, retry_after },
            _ if wait.is_some() => ApiError::RateLimited { message, retry_after },
            status => ApiError::Server { message, status, retry_after },
        }
    }

    /// A failure of this request alone, which another try would not mend.
    pub fn fatal(&self, reply: &Reply, words: Option<&str>, advice: &str) -> ApiError {
        let message = self.explain(reply, words, advice);
        if reply.status == StatusCode::FORBIDDEN { ApiError::Forbidden(message) } else { ApiError::Rejected(message) }
    }

    /// The failure for credentials that the server rejects. Nothing is sent with them for one refresh period.
    pub fn credentials_refused(&self, reply: &Reply, words: Option<&str>, advice: &str) -> ApiError {
        let error = ApiError::Unauthorized(self.explain(reply, words, advice));
        self.net.refusals.record(&self.credentials, &error);
        error
    }

    /// The message for a refusal.
    pub fn explain(&self, reply: &Reply, words: Option<&str>, advice: &str) -> String {
        let advice = if reply.status.is_redirection() {
            &format!("redirects are not followed, so check {}", reply.url_setting)
        } else {
            advice
        };
        format!("{}; {advice}{}", self.answered(reply, words), reply.clock_advice().unwrap_or_default())
    }

    fn answered(&self, reply: &Reply, words: Option<&str>) -> String {
        let words = words.map(|words| format!(" ({})", self.quote(words))).unwrap_or_default();
        format!("{} answered {}{words}", reply.place(), reply.status.as_u16())
    }

    fn client(&self, url: &Url) -> Result<Client, ApiError> {
        // Plain HTTP must work on a machine that has no CA bundle.
        let proxy_uses_tls = proxy::for_cloud_api(url).is_some_and(|(_, proxy)| proxy.starts_with("https:"));
        let uses_tls = url.scheme() == "https" || proxy_uses_tls;
        let kept = if uses_tls { &self.tls_client } else { &self.plain_client };
        if let Some(client) = kept.get() {
            return Ok(client.clone());
        }
        let builder = Client::builder()
            .user_agent(AGENT)
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .proxy(Proxy::custom(|url| proxy::for_cloud_api(url).map(|(_, proxy)| proxy)));
        let builder = if uses_tls {
            let config = self.tls.client_config();
            builder.tls_backend_preconfigured(config.map_err(|error| self.tls_failure(error, url, &self.url_setting))?)
        } else {
            builder.tls_certs_only([])
        };
        let client =
            builder.build().map_err(|error| ApiError::Config(format!("cannot set up HTTP: {}", root_cause(&error))))?;
        Ok(kept.get_or_init(|| client).clone())
    }

    fn transport_failure(&self, url: &Url, url_setting: &str, error: reqwest::Error) -> ApiError {
        let (server, error) = (server(url), error.without_url());
        let cause = self.quote(&root_cause(&error));
        if let Some(error) = TlsError::of_handshake(&error) {
            self.tls_failure(error, url, url_setting)
        } else if error.is_connect() {
            let message = if error.is_timeout() {
                self.silence(url, url_setting)
            } else {
                format!("cannot connect to {server}: {cause}; {}", self.path_advice(url, url_setting))
            };
            ApiError::Connect { message, source: Some(Arc::new(error)) }
        } else if error.is_timeout() {
            ApiError::Timeout(self.silence(url, url_setting))
        } else {
            let message = format!("the reply of {server} broke off: {cause}");
            ApiError::BrokenReply { message, source: Some(Arc::new(error)) }
        }
    }

    fn tls_failure(&self, error: TlsError, url: &Url, url_setting: &str) -> ApiError {
        let advice = error.advice(&self.tls.ca_advice, &self.identity_advice, url_setting);
        let message = format!("TLS to {} failed: {}; {advice}", server(url), self.quote(&error.to_string()));
        if error.is_transient() {
            ApiError::Connect { message, source: Some(Arc::new(error)) }
        } else {
            ApiError::Tls { message, source: Arc::new(error) }
        }
    }

    fn silence(&self, url: &Url, url_setting: &str) -> String {
        format!("{} gave no answer in time; {}", server(url), self.path_advice(url, url_setting))
    }

    /// A proxy is named by its variable, since its URL may hold a password.
    fn path_advice(&self, url: &Url, url_setting: &str) -> String {
        match proxy::for_cloud_api(url) {
            Some((name, _)) => format!("check {url_setting}, and the proxy in {name}, or list this host in no_proxy"),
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
