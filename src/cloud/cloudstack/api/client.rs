//! The credentials in the cloud config, and one signed call with them.

use std::time::Duration;

use jiff::SignedDuration;
use secrecy::SecretString;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_with::{As, DefaultOnError};
use url::Url;

use super::machine::Machine;
use super::signature::signed_query;
use crate::cloud::CloudContext;
use crate::cloud::cloudstack::API_URL;
use crate::cloud::common::api::{
    SYSTEM_CA_ADVICE, ServerClock, USUAL_REQUEST_TIMEOUT, foreign_reply, is_insecure, key_in, web_url,
};
use crate::cloud::common::lenient::{List, Records, Text, lenient_structs};
use crate::config::{CloudConfig, ConfigError};
use crate::net::{ApiClient, ApiError, FirstRequest, Reply, Request, Tls};

const API_KEY: &str = "global.api-key";
const SECRET_KEY: &str = "global.secret-key";
const NO_VERIFY: &str = "global.ssl-no-verify";
/// A server may refuse an expiry that is over 15 minutes ahead, so this leaves room for drift either way.
const SIGNATURE_LIFE: SignedDuration = SignedDuration::from_mins(8);

pub struct Client {
    http: ApiClient,
    url: Url,
    api_key: String,
    secret_key: SecretString,
    clock: ServerClock,
    first_request: FirstRequest,
    config: CloudConfig,
}

/// The server's own answer to a command, be it a result or an error.
pub struct Response {
    content: Content,
    pub reply: Reply,
}

/// A listing leaves its list out when it is empty.
#[derive(Deserialize)]
pub struct Content {
    errorcode: Option<IgnoredAny>,
    #[serde(default, with = "As::<DefaultOnError>")]
    errortext: Text,
    #[serde(default, with = "As::<DefaultOnError>")]
    pub count: u64,
    pub virtualmachine: Option<Records<Machine>>,
    pub project: Option<List<Named>>,
    pub serviceoffering: Option<List<Named>>,
}

lenient_structs! {
    /// A project or an offering.
    pub struct Named { pub id: Text, pub name: Text, pub displaytext: Text }
}

impl Response {
    pub fn error_text(&self) -> &str {
        self.content.errortext.get().unwrap_or_default()
    }

    /// Whether the server refused the value of `parameter`, as it does an id that never existed.
    pub fn refuses(&self, parameter: &str) -> bool {
        self.reply.status == 431 && self.error_text().contains(&format!("Invalid parameter {parameter} value="))
    }
}

impl Client {
    /// `None` for a config with no keys, which is how the router alone was chosen.
    pub fn new(context: &CloudContext) -> Result<Option<Self>, ConfigError> {
        let config = &context.config;
        let given = [config.string(API_URL)?, config.string(API_KEY)?, config.string(SECRET_KEY)?];
        let (url, api_key, secret_key) = match given {
            [Some(url), Some(api_key), Some(secret_key)] => (url, api_key, secret_key),
            [_, None, None] => return Ok(None),
            _ => return Err(config.error("", "[Global] needs all of api-url, api-key and secret-key")),
        };
        let url = web_url(&url).ok_or_else(|| config.error(API_URL, "write a URL, such as https://HOST/client/api"))?;
        let tls =
            Tls { insecure: is_insecure(config, NO_VERIFY)?, ca_advice: SYSTEM_CA_ADVICE.into(), ..Tls::default() };
        let login = [url.as_str(), &api_key, &secret_key];
        let http = ApiClient::new(context.net.clone(), tls, USUAL_REQUEST_TIMEOUT, key_in(config, API_URL), &login);
        http.conceal(&api_key);
        http.conceal(&secret_key);
        Ok(Some(Self {
            http,
            url,
            api_key,
            secret_key: secret_key.into(),
            clock: ServerClock::default(),
            first_request: FirstRequest::default(),
            config: config.clone(),
        }))
    }

    /// Whom we ask, and as who.
    pub fn account(&self) -> String {
        format!("{} {}", self.url, self.api_key)
    }

    async fn send(&self, command: &str, parameters: &[(&str, &str)]) -> Result<Reply, ApiError> {
        let expires = (self.clock.now() + SIGNATURE_LIFE).strftime("%Y-%m-%dT%H:%M:%S+0000").to_string();
        let always = [
            ("command", command),
            ("response", "json"),
            ("apiKey", &self.api_key),
            ("signatureVersion", "3"),
            ("expires", &expires),
        ];
        let mut url = self.url.clone();
        url.set_query(Some(&signed_query(&[&always, parameters].concat(), &self.secret_key)));
        self.http.send(Request::get(url)).await
    }

    /// The server's answer, unless it refuses the key.
    pub async fn call(&self, command: &str, parameters: &[(&str, &str)]) -> Result<Response, ApiError> {
        let call = async {
            let response = self.response(command, parameters).await?;
            if response.reply.status == 401 && response.error_text().contains("signature") {
                let also = "this machine's clock, and the addresses that the account allows";
                let advice = format!("check api-key and secret-key in {}, {also}", self.config.path);
                return Err(self.http.credentials_refused(&response.reply, Some(response.error_text()), &advice));
            }
            Ok(response)
        };
        self.first_request.alone(call).await
    }

    async fn response(&self, command: &str, parameters: &[(&str, &str)]) -> Result<Response, ApiError> {
        let mut reply = self.send(command, parameters).await?;
        if reply.status == 401 && self.clock.correct(&reply) {
            reply = self.send(command, parameters).await?;
        }
        let wrappers = [format!("{}response", command.to_ascii_lowercase()), "errorresponse".into()];
        let unwrap = |mut body: Value| wrappers.iter().find_map(|name| body.get_mut(name).map(Value::take));
        match reply.json().map(|body| Content::deserialize(unwrap(body).filter(Value::is_object)?).ok()) {
            Ok(Some(content)) => Ok(Response { content, reply }),
            _ if !reply.status.is_success() => {
                Err(self.http.refusal(&reply, None, &format!("check {}", key_in(&self.config, API_URL))))
            }
            Ok(None) => Err(foreign_reply(&reply, "CloudStack", &key_in(&self.config, API_URL))),
            Err(failure) => Err(failure),
        }
    }

    /// The content, unless it is an error.
    pub fn result<'a>(&self, response: &'a Response) -> Result<&'a Content, ApiError> {
        let Response { content, reply } = response;
        if reply.status.is_success() && content.errorcode.is_none() { Ok(content) } else { Err(self.refusal(response)) }
    }

    pub fn foreign(&self, response: &Response) -> ApiError {
        foreign_reply(&response.reply, "CloudStack", &key_in(&self.config, API_URL))
    }

    fn refusal(&self, response: &Response) -> ApiError {
        let (reply, words, path) = (&response.reply, response.content.errortext.get(), &self.config.path);
        let rights = "check that the key's role allows this command, and that its account is in the project";
        let advice = match reply.status.as_u16() {
            429 => return self.http.busy(reply, words, asked_pause(response.error_text())),
            // 531 is an account's error, though its status is among those of a failing server.
            401 | 432 | 531 => return ApiError::Forbidden(self.http.explain(reply, words, rights)),
            _ if response.refuses("projectid") => &format!("check project-id in {path}"),
            _ => &format!("check {}", key_in(&self.config, API_URL)),
        };
        self.http.refusal(reply, words, advice)
    }
}

/// The number after `words` in a message, which may stand in brackets.
pub fn number_after(message: &str, words: &str) -> Option<u64> {
    let rest = message.split_once(words)?.1.trim_start_matches([' ', '[']);
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// The server gives it only in its text.
fn asked_pause(message: &str) -> Option<Duration> {
    number_after(message, "retry after").map(Duration::from_millis)
}
