//! Keystone and Nova.

mod catalog;
mod clouds_yaml;
mod credentials;
mod keystone;
mod nova;
mod options;
mod server;
mod versions;
mod yaml_mapping;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use secrecy::ExposeSecret;

use super::config::REQUEST_TIMEOUT;
use crate::cloud::common::api::{USUAL_REQUEST_TIMEOUT, below, web_url};
use crate::cloud::common::lenient::{Map, Text, lenient_structs};
use crate::cloud::{Api, CloudContext};
use crate::config::ConfigError;
use crate::model::Failure;
use crate::net::{ApiClient, ApiError, ClientCertificate, Reply, Tls, private_key};
use catalog::{Endpoint, Wanted};
use credentials::Credentials;
use keystone::{Keystone, Session};
use nova::{Access, Nova};
use options::{Given, Key, Options};

const JSON: &str = "application/json";

pub fn connect(context: &CloudContext) -> Result<Option<Box<dyn Api>>, ConfigError> {
    let options = Options::read(context)?;
    let Some(credentials) = Credentials::choose(&options, context)? else { return Ok(None) };
    let Some((key, given)) = options.first_of(&[Key::AuthEndpoint, Key::AuthUrl]) else {
        let advice = options.advice(context, Key::AuthUrl);
        let note = options.get(Key::Profile).map_or("", |_| ", since a profile is read only from clouds-public.yaml");
        return Err(ConfigError(format!("{}: it needs Keystone's URL as well; {advice}{note}", credentials.origin)));
    };
    let (url, origin) = (options.url(context, given)?, given.origin.clone());
    let identity_advice = match options.get(Key::CertFile) {
        Some(cert) => format!("check {} and its key", cert.origin),
        None => format!("{}, and its key", options.advice(context, Key::CertFile)),
    };
    let (tls, timeout) = (tls(&options, context)?, request_timeout(&options, context)?);
    let login = [url.as_str(), &credentials.fingerprint()];
    let client =
        ApiClient::new(context.net.clone(), tls, timeout, origin.clone(), &login).with_identity_advice(identity_advice);
    client.conceal(credentials.secret.expose_secret());
    let access = if key == Key::AuthUrl {
        Access::Keystone(Arc::new(Keystone::new(url, origin, credentials, Wanted::read(&options, context)?)))
    } else {
        // No other kind of secret may go to Nova.
        let token = options.get(Key::Token).ok_or_else(|| given.error("it needs a token as well"))?;
        client.conceal(&token.text);
        let nova = Endpoint { url, region: None, setting: origin };
        Access::Token(Arc::new(Session::without_keystone(token.text.as_str().into(), nova)))
    };
    Ok(Some(Box::new(Nova::new(client, access))))
}

fn request_timeout(options: &Options, context: &CloudContext) -> Result<Duration, ConfigError> {
    let seconds = |given: &Given| {
        let time = given.text.parse().ok().and_then(|seconds: f64| Duration::try_from_secs_f64(seconds.min(1e6)).ok());
        time.ok_or_else(|| given.error("write a number of seconds"))
    };
    let timeout =
        context.config.duration(REQUEST_TIMEOUT)?.or(options.get(Key::ApiTimeout).map(seconds).transpose()?);
    Ok(timeout.filter(|timeout| !timeout.is_zero()).unwrap_or(USUAL_REQUEST_TIMEOUT))
}

/// The region in clouds.yaml or a variable. A capture gets this one value, and nothing else of either.
pub fn region_beside_credentials(context: &CloudContext) -> Result<Option<String>, Failure> {
    context.host.recorder.observe_now("openstack region", || {
        let options = Options::read(context).map_err(|ConfigError(why)| Failure::Fatal(why))?;
        options.region(context).map_err(Failure::Fatal)
    })
}

fn tls(options: &Options, context: &CloudContext) -> Result<Tls, ConfigError> {
    let read = |given: &Given| given.read(context).map_err(|failure| given.error(&failure.to_string()));
    let identity = match (options.get(Key::CertFile), options.get(Key::ClientKeyFile)) {
        (Some(cert), Some(key)) => Some((read(cert)?, read(key)?)),
        // OpenStack's clients let one file hold both.
        (Some(cert), None) => Some(read(cert)?).filter(|pem| private_key(pem).is_some()).map(|pem| (pem.clone(), pem)),
        (None, _) => None,
    };
    let insecure = options.insecure();
    if let Some(Given { origin, .. }) = insecure {
        tracing::warn!("{origin}: the API's certificates are not verified");
    }
    let ca = options.get(Key::CaFile);
    Ok(Tls {
        thumbprint: None,
        ca: ca.map(read).transpose()?,
        identity: identity.map(|(chain, key)| ClientCertificate { chain: chain.into(), key: key.into() }),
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

fn message(reply: &Reply) -> Option<String> {
    faults(reply).values().find_map(|fault| fault.message.owned())
}

fn refusal(client: &ApiClient, reply: &Reply, advice: &str) -> ApiError {
    client.refusal(reply, message(reply).as_deref(), advice)
}
