//! Builds the HTTP client for an API server: TLS, proxy and liveness.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Certificate, Client, Identity, NoProxy, Proxy};
use secrecy::{ExposeSecret, SecretSlice, SecretString};
use url::{Host, Url};

use crate::net::root_cause;

pub struct Transport {
    pub server: Url,
    /// PEM. Without it, the system's roots are trusted.
    pub roots: Option<Vec<u8>>,
    /// PEM: the certificate chain and its key.
    pub identity: Option<SecretSlice<u8>>,
    pub insecure: bool,
    pub server_name: Option<String>,
    pub proxy: Option<SecretString>,
}

#[derive(Clone)]
pub struct Connection {
    pub client: Client,
    /// The server's URL, under the name that its certificate must hold.
    pub base: Url,
}

impl Transport {
    pub fn new(server: Url) -> Self {
        Self { server, roots: None, identity: None, insecure: false, server_name: None, proxy: None }
    }

    /// Changes whenever a new client is needed.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        let identity = self.identity.as_ref().map(ExposeSecret::expose_secret);
        let proxy = self.proxy.as_ref().map(ExposeSecret::expose_secret);
        (&self.server, &self.roots, self.insecure, &self.server_name).hash(&mut hasher);
        (identity, proxy).hash(&mut hasher);
        hasher.finish()
    }

    pub fn connect(&self) -> Result<Connection, String> {
        let mut builder = Client::builder()
            .user_agent(concat!("nodemeta/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
            // A watch is mostly silent. This finds a vanished server in about a minute.
            .tcp_keepalive(Duration::from_secs(30))
            .tcp_keepalive_interval(Duration::from_secs(10))
            .tcp_keepalive_retries(3)
            .tcp_user_timeout(Duration::from_secs(60))
            // Writes come in bursts. Between them, the watch is our only connection.
            .pool_idle_timeout(Duration::from_secs(5))
            .no_proxy();
        if let Some(pem) = &self.roots {
            let roots = Certificate::from_pem_bundle(pem).unwrap_or_default();
            if roots.is_empty() {
                return Err("the certificate authority holds no PEM certificate".into());
            }
            builder = builder.tls_certs_only(roots);
        } else if self.insecure || self.server.scheme() == "http" {
            builder = builder.tls_certs_only([]);
            builder = builder.tls_danger_accept_invalid_certs(self.insecure);
        }
        if let Some(pem) = &self.identity {
            let identity = Identity::from_pem(pem.expose_secret());
            let why = "the client certificate and its key must both be unencrypted PEM";
            builder = builder.identity(identity.map_err(|_| why)?);
        }

        let mut base = self.server.clone();
        let _ = (base.set_username(""), base.set_password(None));
        let proxy = self.proxy(|name| std::env::var(name).ok())?;
        if let Some(name) = self.server_name.as_deref()
            && Some(name) != self.server.host_str()
        {
            let renamed = base.set_host(Some(name)).is_ok() && base.domain().is_some();
            if !renamed || self.proxy.is_some() {
                return Err("tls-server-name must be a DNS name, and excludes proxy-url".into());
            }
            let host = self.server.host_str().unwrap_or_default();
            builder = builder.dns_resolver(Always(host.trim_matches(['[', ']']).to_owned()));
        } else if let Some(proxy) = proxy {
            builder = builder.proxy(proxy);
        }
        let client = builder
            .build()
            .map_err(|error| format!("cannot use the cluster's certificates: {}", root_cause(&error)))?;
        Ok(Connection { client, base })
    }

    /// As kubectl chooses: `proxy-url`, else the scheme's variable, which spares loopback.
    fn proxy(&self, variable: impl Fn(&str) -> Option<String>) -> Result<Option<Proxy>, String> {
        let parse = |url: &str, from: &str| {
            let proxy = Proxy::all(url).ok().filter(|_| !url.starts_with("socks"));
            proxy.ok_or_else(|| format!("{from} must be an http:// or https:// URL"))
        };
        if let Some(url) = &self.proxy {
            return parse(url.expose_secret(), "proxy-url").map(Some);
        }
        let loopback = match self.server.host() {
            Some(Host::Ipv4(ip)) => ip.is_loopback(),
            Some(Host::Ipv6(ip)) => ip.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        let either_case = |name: &str| {
            let set = |name: &str| variable(name).filter(|value| !value.is_empty());
            set(name).or_else(|| set(&name.to_lowercase()))
        };
        let name = format!("{}_PROXY", self.server.scheme().to_uppercase());
        let Some(url) = either_case(&name).filter(|_| !loopback) else {
            return Ok(None);
        };
        // Go also takes HOST:PORT in this list, which reqwest would never match.
        let port = format!(":{}", self.server.port_or_known_default().unwrap_or(443));
        let list = either_case("NO_PROXY").unwrap_or_default();
        let spared = list.split(',').map(str::trim).map(|entry| {
            let host = entry.strip_suffix(&port).unwrap_or(entry);
            host.trim_matches(['[', ']']).trim_start_matches("*.")
        });
        let spared: Vec<_> = spared.collect();
        if spared.contains(&"*") {
            return Ok(None);
        }
        let spared = NoProxy::from_string(&spared.join(","));
        Ok(Some(parse(&url, &name)?.no_proxy(spared)))
    }
}

/// Resolves every name to one host, so that the URL can carry `tls-server-name`.
struct Always(String);

impl Resolve for Always {
    fn resolve(&self, _: Name) -> Resolving {
        let host = self.0.clone();
        Box::pin(async move { Ok(Box::new(tokio::net::lookup_host((host, 0)).await?) as Addrs) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn uses_proxy(server: &str, variables: &[(&str, &str)]) -> Result<bool, String> {
        let lookup = |name: &str| {
            let found = variables.iter().find(|(key, _)| *key == name);
            found.map(|(_, value)| (*value).to_owned())
        };
        let proxy = Transport::new(server.parse().unwrap()).proxy(lookup)?;
        Ok(proxy.is_some())
    }

    #[test]
    fn proxies_apply_where_kubectl_applies_them() {
        let (proxy, remote) = ("http://127.0.0.1:1", "https://api.invalid");
        let set = ("https_proxy", proxy);
        assert_eq!(uses_proxy(remote, &[set]), Ok(true));
        assert_eq!(uses_proxy(remote, &[set, ("NO_PROXY", "*")]), Ok(false));
        for other in ["ALL_PROXY", "HTTP_PROXY"] {
            assert_eq!(uses_proxy(remote, &[(other, proxy)]), Ok(false));
        }
        for local in ["https://127.0.0.2", "https://[::1]", "https://localhost"] {
            assert_eq!(uses_proxy(local, &[set]), Ok(false));
        }
        let error = uses_proxy(remote, &[("HTTPS_PROXY", "socks5://a:CANARY@b")]).unwrap_err();
        assert!(error.contains("HTTPS_PROXY") && !error.contains("CANARY"));
    }
}
