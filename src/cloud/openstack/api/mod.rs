//! Keystone and Nova.

mod catalog;
mod clouds_yaml;
mod credentials;
mod keystone;
mod nova;
mod options;
mod server;

use std::collections::BTreeMap;

use secrecy::ExposeSecret;

use super::config::REQUEST_TIMEOUT;
use crate::cloud::common::api::{USUAL_REQUEST_TIMEOUT, below, web_url};
use crate::cloud::common::lenient::{Map, Text, lenient_structs};
use crate::cloud::{Api, CloudContext};
use crate::config::ConfigError;
use crate::model::Failure;
use crate::net::{ApiClient, Reply, Tls};
use credentials::Credentials;
use options::{Given, Key, Options};

const JSON: &str = "application/json";

pub fn connect(context: &CloudContext) -> Result<Option<Box<dyn Api>>, ConfigError> {
    let options = Options::read(context)?;
    let Some(credentials) = Credentials::choose(&options, context)? else { return Ok(None) };
    let auth_url = options.get(Key::AuthUrl).ok_or_else(|| {
        ConfigError(format!(
            "{}: it needs Keystone's URL as well; {}",
            credentials.origin,
            options.advice(context, Key::AuthUrl)
        ))
    })?;
    let url = web_url(&auth_url.text).ok_or_else(|| auth_url.error("write a URL, such as https://HOST:5000/v3"))?;
    let wanted = catalog::Wanted::read(&options, context)?;
    let timeout = context.config.duration(REQUEST_TIMEOUT)?.filter(|timeout| !timeout.is_zero());
    let client = ApiClient::new(
        context.net.clone(),
        tls(&options, context)?,
        timeout.unwrap_or(USUAL_REQUEST_TIMEOUT),
        auth_url.origin.clone(),
    )
    .with_identity_advice(match options.get(Key::CertFile) {
        Some(cert) => format!("check {} and its key", cert.origin),
        None => format!("{}, and its key", options.advice(context, Key::CertFile)),
    });
    client.conceal(credentials.secret.expose_secret());
    let keystone = keystone::Keystone::new(url, auth_url.origin.clone(), credentials, wanted);
    Ok(Some(Box::new(nova::Nova::new(client, keystone))))
}

/// The region in clouds.yaml or a variable. A capture gets this one value, and nothing else of either.
pub fn region_beside_credentials(context: &CloudContext) -> Result<Option<String>, Failure> {
    context.host.recorder.observe_now("openstack region", || {
        let options = Options::read(context).map_err(|ConfigError(why)| Failure::Fatal(why))?;
        Ok(options.get(Key::Region).map(|region| region.text.clone()))
    })
}

fn tls(options: &Options, context: &CloudContext) -> Result<Tls, ConfigError> {
    let read = |given: &Given| given.read(context).map_err(|failure| given.error(&failure.to_string()));
    let identity = match (options.get(Key::CertFile), options.get(Key::ClientKeyFile)) {
        (Some(cert), Some(key)) => Some([read(cert)?, read(key)?].join(&b'\n').into()),
        // OpenStack's clients let one file hold both.
        (Some(cert), None) => {
            Some(read(cert)?).filter(|pem| String::from_utf8_lossy(pem).contains("PRIVATE KEY")).map(Into::into)
        }
        (None, _) => None,
    };
    let insecure = options.get(Key::TlsInsecure).filter(|given| given.text.eq_ignore_ascii_case("true"));
    if let Some(Given { origin, .. }) = insecure {
        tracing::warn!("{origin}: the API's certificates are not verified");
    }
    let ca = options.get(Key::CaFile);
    Ok(Tls {
        ca: ca.map(read).transpose()?,
        identity,
        insecure: insecure.is_some(),
        ca_advice: ca.map_or_else(|| options.advice(context, Key::CaFile), |ca| format!("check {}", ca.origin)),
    })
}

lenient_structs! {
    struct Link { rel: Text, href: Text }
    struct Fault { message: Text }
}

/// Both services wrap a message in an object whose key is the kind of error.
fn faults(reply: &Reply) -> BTreeMap<String, Fault> {
    reply.json::<Map<_>>().unwrap_or_default().0
}

fn refusal(client: &ApiClient, reply: &Reply, advice: &str) -> Failure {
    client.refusal(reply, faults(reply).values().find_map(|fault| fault.message.get()), advice)
}
