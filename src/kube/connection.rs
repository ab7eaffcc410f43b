//! Joins kube's authentication layers to a connector of ours. Its own has no TCP keepalive, refuses X.509
//! version 1 client certificates, and does not read `NO_PROXY` as kubectl does.

use std::io::IsTerminal;
use std::time::Duration;

use hyper::header::{HeaderMap, HeaderValue, USER_AGENT};
use hyper::{Request, Uri};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connect, HttpConnector};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::config::ExecInteractiveMode;
use rustls::pki_types::ServerName;
use tower::util::BoxCloneService;
use tower::{BoxError, ServiceBuilder, ServiceExt};
use url::Url;

use super::Error;
use super::credentials::{Credentials, given};
use crate::net::proxy;

type Http = BoxCloneService<Request<Body>, hyper::Response<hyper::body::Incoming>, BoxError>;

/// Blocks while an exec plugin runs. `on_send` sees each request's final headers.
pub fn connect(
    credentials: Credentials,
    on_send: impl Fn(&HeaderMap) + Clone + Send + 'static,
) -> Result<kube::Client, Error> {
    let Credentials { server, cluster, mut user, mut tls, .. } = credentials;
    let invalid = |why: &str| Error::Credentials(why.to_owned());
    let mut config = kube::Config::new(server.as_str().parse().map_err(|_| invalid("the server's URL is not valid"))?);
    config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("nodemeta/", env!("CARGO_PKG_VERSION")))));
    let proxy = proxy(&server, &config.cluster_url, given(cluster.proxy_url.clone()))?;
    // These spare loading the system's roots, of which there may be none.
    config.root_cert = Some(Vec::new());
    let proxy_uses_tls = proxy.as_ref().is_some_and(|proxy| proxy.uri().scheme_str() == Some("https"));
    tls.insecure |= server.scheme() == "http" && tls.ca.is_none() && !proxy_uses_tls;
    if let Some(exec) = &mut user.exec {
        exec.cluster = (&cluster).try_into().ok();
        if !std::io::stdin().is_terminal() {
            exec.interactive_mode = Some(ExecInteractiveMode::Never);
        }
    }
    // Like kubectl, send no credential in the clear.
    if server.scheme() == "https" {
        config.auth_info = user;
    }
    let authentication = config.auth_layer()?;
    if authentication.is_some() {
        // The plugin gave a token, so it need not be run again for a certificate.
        (config.auth_info.exec, config.auth_info.auth_provider) = (None, None);
    }
    let mut tls = tls.client_config().map_err(|error| invalid(&error.to_string()))?;
    if !tls.client_auth_cert_resolver.has_certs() {
        // Only kube can run a plugin that gives a certificate.
        tls.client_auth_cert_resolver = config.rustls_client_config()?.client_auth_cert_resolver;
    }

    let secure = || HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
    let mut to_server = secure();
    if let Some(name) = given(cluster.tls_server_name) {
        let name =
            ServerName::try_from(name).map_err(|_| invalid("tls-server-name must be a DNS name or an address"))?;
        to_server = to_server.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    let to_server = to_server.enable_http1();
    let http = match proxy {
        None => http(to_server.wrap_connector(tcp())),
        Some(proxy) if proxy.uri().scheme_str().is_some_and(|scheme| scheme.starts_with("socks")) => {
            let mut socks = SocksV5::new(proxy.uri().clone(), tcp());
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.into(), password.into());
            }
            http(to_server.wrap_connector(socks))
        }
        Some(proxy) => {
            let mut tunnel = Tunnel::new(proxy.uri().clone(), secure().enable_http1().wrap_connector(tcp()));
            if let Some(login) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(login.clone());
            }
            http(to_server.wrap_connector(tunnel))
        }
    };
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(authentication)
        .layer(config.extra_headers_layer()?)
        .map_request(move |request: Request<Body>| {
            on_send(request.headers());
            request
        })
        .service(http);
    Ok(kube::Client::new(service, "default"))
}

fn tcp() -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(Duration::from_secs(7)));
    // A watch is mostly silent. This finds a vanished server in about a minute.
    tcp.set_keepalive(Some(Duration::from_secs(30)));
    tcp.set_keepalive_interval(Some(Duration::from_secs(10)));
    tcp.set_keepalive_retries(Some(3));
    tcp.set_tcp_user_timeout(Some(Duration::from_secs(60)));
    tcp
}

fn http(connector: impl Connect + Clone + Send + Sync + 'static) -> Http {
    let mut builder = hyper_util::client::legacy::Client::builder(TokioExecutor::new());
    // Writes come in bursts. Between them, the watch is our only connection.
    builder.pool_timer(TokioTimer::new()).pool_idle_timeout(Duration::from_millis(2500));
    BoxCloneService::new(builder.build(connector).map_err(BoxError::from))
}

fn proxy(server: &Url, uri: &Uri, proxy_url: Option<String>) -> Result<Option<Intercept>, Error> {
    let chosen = proxy_url.map(|url| ("proxy-url".to_owned(), url)).or_else(|| proxy::from_environment(server));
    let Some((from, url)) = chosen else { return Ok(None) };
    let proxy = Matcher::builder().all(url).build().intercept(uri);
    proxy.map(Some).ok_or_else(|| Error::Credentials(format!("{from} must be an http://, https:// or socks5:// URL")))
}
