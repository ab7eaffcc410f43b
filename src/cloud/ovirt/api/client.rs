//! The connection in the cloud config, logging in, and reading one document.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::xml;
use crate::cloud::CloudContext;
use crate::cloud::common::api::{USUAL_REQUEST_TIMEOUT, below, foreign_reply, is_insecure, key_in, web_url};
use crate::cloud::common::lenient::{Text, lenient_structs};
use crate::config::ConfigError;
use crate::net::{ApiClient, ApiError, FirstRequest, Reply, Request, SharedLogin, Tls, logout};

const URI: &str = "connection.uri";
const USERNAME: &str = "connection.username";
const PASSWORD: &str = "connection.password";
const CA_FILE: &str = "connection.ca-file";
const INSECURE: &str = "connection.insecure";
const TOKEN_PATH: &str = "/ovirt-engine/sso/oauth/token";
/// The SDKs' way. `sso/oauth/revoke` is only for clients that the engine has registered.
const LOGOUT_PATH: &str = "/ovirt-engine/services/sso-logout";
const SCOPE: (&str, &str) = ("scope", "ovirt-app-api");
/// The codes of a failed login that say nothing about the password.
const PASSING_ERRORS: [&str; 2] = ["server_error", "temporarily_unavailable"];
const JSON: &str = "application/json";

pub struct Client {
    account: Arc<Account>,
    login: SharedLogin<Login>,
    first_basic_request: FirstRequest,
}

/// All that a login and a logout need, which may outlast the client.
struct Account {
    http: ApiClient,
    base: Url,
    username: String,
    password: SecretString,
    url_setting: String,
    login_advice: String,
}

enum Login {
    Token(SecretString),
    /// For an engine that issues no tokens. It may be so old that it speaks only XML.
    Basic,
}

lenient_structs! {
    struct TokenReply { access_token: Text, error_code: Text, error: Text, error_description: Text }

    struct Fault { reason: Text, detail: Text }
}

impl Client {
    /// Whom we ask, and as who.
    pub fn account(&self) -> String {
        format!("{} {}", self.account.base, self.account.username)
    }

    /// `None` without a password.
    pub fn new(context: &CloudContext) -> Result<Option<Self>, ConfigError> {
        let config = &context.config;
        let Some(password) = config.string(PASSWORD)? else { return Ok(None) };
        let base = config.string(URI)?.as_deref().and_then(web_url).map(without_version);
        let base = base.ok_or_else(|| config.error(URI, "[connection] needs uri = https://HOST/ovirt-engine/api"))?;
        let username = config.string(USERNAME)?.unwrap_or_else(|| "admin@internal".into());

        let read =
            |path: String| context.read_named(&path).map_err(|failure| config.error(CA_FILE, &failure.to_string()));
        let ca = config.string(CA_FILE)?.map(read).transpose()?;
        let ca_advice = format!("{} {}", if ca.is_some() { "check" } else { "set" }, key_in(config, CA_FILE));
        let tls = Tls { ca, insecure: is_insecure(config, INSECURE)?, ca_advice, ..Tls::default() };
        let url_setting = key_in(config, URI);
        let login = [base.as_str(), &username, &password];
        let http = ApiClient::new(context.net.clone(), tls, USUAL_REQUEST_TIMEOUT, url_setting.clone(), &login);
        let login_advice = format!("check username, which ends in @PROFILE, and password in {}", config.path);
        http.conceal(&password);
        let account = Account { http, base, username, password: password.into(), url_setting, login_advice };
        account.http.conceal(&account.basic());
        Ok(Some(Self {
            account: Arc::new(account),
            login: SharedLogin::default(),
            first_basic_request: FirstRequest::default(),
        }))
    }

    /// oVirt has no command-line client. `curl` asks for the password.
    pub fn start_command(&self, id: &str) -> Option<String> {
        let url = below(&self.account.base, &["vms", id, "start"]);
        let url = format!("{}{}", url.origin().ascii_serialization(), url.path());
        Some(format!(
            "curl -u USER@PROFILE -H 'Content-Type: application/xml' -d '<action/>' {}",
            shlex::try_quote(&url).ok()?
        ))
    }

    /// A reply of any status but 401, after one new login if the token is refused.
    pub async fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Reply, ApiError> {
        let account = &self.account;
        let mut url = below(&account.base, path);
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let send = |accepted: &'static str, authorization: String| {
            let request = Request::get(url.clone()).header("version", "4").header("accept", accepted);
            account.http.send(request.header("authorization", authorization))
        };
        let accepted = |reply: Reply| if reply.status == 401 { Err(self.refusal(&reply)) } else { Ok(reply) };
        let mut refused_before = false;
        loop {
            let login = self.login.session(|| account.clone().log_in()).await?;
            let Login::Token(token) = &*login else {
                // A wrong password is not tried twice, since that can lock the account.
                let request = async { accepted(send("application/xml", format!("Basic {}", account.basic())).await?) };
                let result = self.first_basic_request.alone(request).await;
                // An engine that is starting has no token service yet, and no API either.
                if !result.as_ref().is_ok_and(|reply| reply.status != 404 && !reply.status.is_server_error()) {
                    self.login.forget(&login);
                }
                return result;
            };
            let reply = send(JSON, format!("Bearer {}", token.expose_secret())).await?;
            if reply.status != 401 || std::mem::replace(&mut refused_before, true) {
                return accepted(reply);
            }
            self.login.forget(&login);
        }
    }

    /// The content of a successful reply, which in XML has the root element `root`.
    pub fn document<T: DeserializeOwned>(&self, reply: &Reply, root: &str) -> Result<T, ApiError> {
        if !reply.status.is_success() {
            return Err(self.refusal(reply));
        }
        let object = Some(parse(reply, root)?).filter(Value::is_object);
        object.and_then(|object| T::deserialize(object).ok()).ok_or_else(|| self.foreign(reply))
    }

    pub fn foreign(&self, reply: &Reply) -> ApiError {
        foreign_reply(reply, "an oVirt engine", &self.account.url_setting)
    }

    fn refusal(&self, reply: &Reply) -> ApiError {
        let fault = Fault::deserialize(parse(reply, "fault").unwrap_or_default()).unwrap_or_default();
        let words = fault.detail.get().or(fault.reason.get());
        let Account { http, login_advice, url_setting, .. } = &*self.account;
        let rights = "check that the user may read the VM, and vms under [filters] if it is set";
        match reply.status.as_u16() {
            401 => http.credentials_refused(reply, words, login_advice),
            400 | 403 => ApiError::Forbidden(http.explain(reply, words, rights)),
            _ => http.refusal(reply, words, &format!("check {url_setting}")),
        }
    }
}

impl Account {
    fn basic(&self) -> String {
        STANDARD.encode(format!("{}:{}", self.username, self.password.expose_secret()))
    }

    fn form(&self, path: &str, fields: &[(&str, &str)]) -> Request {
        let mut url = self.base.clone();
        url.set_path(path);
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        Request::post(url, "application/x-www-form-urlencoded", form).header("accept", JSON)
    }

    async fn log_in(self: Arc<Self>) -> Result<Login, ApiError> {
        let fields = [
            ("grant_type", "password"),
            SCOPE,
            ("username", &self.username),
            ("password", self.password.expose_secret()),
        ];
        let reply = self.http.send(self.form(TOKEN_PATH, &fields)).await?;
        let body: TokenReply = match reply.status.as_u16() {
            404 | 405 => return Ok(Login::Basic),
            200..=299 => reply.json()?,
            _ => reply.json().unwrap_or_default(),
        };
        match (body.access_token.get(), body.error_description.get().or(body.error.get())) {
            (Some(token), _) if reply.status.is_success() => {
                self.http.conceal(token);
                Ok(Login::Token(token.into()))
            }
            (_, None) if reply.status.is_success() => Err(foreign_reply(&reply, "an oVirt engine", &self.url_setting)),
            (_, words)
                if body.error_code.get().or(body.error.get()).is_some_and(|code| PASSING_ERRORS.contains(&code)) =>
            {
                Err(self.http.busy(&reply, words, None))
            }
            (_, words) if matches!(reply.status.as_u16(), 200 | 400 | 401 | 403) => {
                Err(self.http.credentials_refused(&reply, words, &self.login_advice))
            }
            (_, words) => Err(self.http.refusal(&reply, words, &self.login_advice)),
        }
    }
}

/// The engine limits a user's sessions, and a token left behind would stay valid for half an hour.
impl Drop for Client {
    fn drop(&mut self) {
        let (Some(login), account) = (self.login.take(), self.account.clone()) else { return };
        logout::start(async move {
            if let Ok(Login::Token(token)) = login.await.as_deref()
                && let Err(error) =
                    account.http.send(account.form(LOGOUT_PATH, &[SCOPE, ("token", token.expose_secret())])).await
            {
                tracing::debug!("the token was not revoked: {error}");
            }
        });
    }
}

/// An engine that has a version in its paths speaks v4 too.
fn without_version(mut url: Url) -> Url {
    let path = url.path().trim_end_matches('/').to_owned();
    url.set_path(path.strip_suffix("/v3").or(path.strip_suffix("/v4")).unwrap_or(&path));
    url.set_query(None);
    url
}

fn parse(reply: &Reply, root: &str) -> Result<Value, ApiError> {
    if !reply.header("content-type").is_some_and(|kind| kind.contains("xml")) {
        return reply.json();
    }
    xml::parse(&reply.body, root).map_err(|what| {
        let message = format!("{} answered {} with {what}; check the URL and any proxy", reply.place(), reply.status);
        if what == xml::TOO_LARGE {
            ApiError::TooLarge(message)
        } else {
            ApiError::BrokenReply { message, source: None }
        }
    })
}
