//! The four requests that we make: list, watch and patch one Node, and create an Event.

mod reply;
#[cfg(test)]
mod tests;
mod transport;

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Method, Response};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, sleep_until, timeout};

use super::Options;
use super::credentials::Credentials;
use super::node::{Metadata, Node};
use crate::net::root_cause;
pub use reply::{Event, Watch};
use reply::{body, parse, refusal};
use transport::Connection;
pub use transport::Transport;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// The server ends a watch after this many seconds, as it does for the kubelet.
const WATCH_SECONDS: std::ops::Range<u64> = 300..600;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("waiting for the kubeconfig {}", .0.display())]
    NoKubeconfig(PathBuf),
    #[error("{0}")]
    Credentials(String),
    #[error("{0}")]
    Connection(String),
    #[error("the API server answered {code}: {message}")]
    Refused { code: u16, message: String, retry_after: Option<Duration> },
}

impl Error {
    pub fn code(&self) -> Option<u16> {
        match self {
            Error::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Error::Refused { retry_after, .. } => *retry_after,
            _ => None,
        }
    }
}

/// Where a watch starts.
#[derive(Clone, Debug)]
pub struct Cursor {
    pub name: String,
    pub version: String,
}

pub struct Listing {
    pub node: Option<Node>,
    pub cursor: Cursor,
}

pub struct Api {
    options: Options,
    shared: Mutex<Shared>,
}

#[derive(Default)]
struct Shared {
    /// With the fingerprint of what it was built from.
    connection: Option<(u64, Connection)>,
    /// A Retry-After holds for all requests, not only the one that met it.
    quiet_until: Option<Instant>,
}

impl Api {
    pub fn new(options: Options) -> Self {
        Self { options, shared: Mutex::default() }
    }

    pub fn node_name(&self) -> Result<String, Error> {
        Ok(Credentials::load(&self.options)?.node_name)
    }

    pub async fn list(&self) -> Result<Listing, Error> {
        #[derive(Deserialize)]
        struct List {
            metadata: Metadata,
            items: Option<Vec<Node>>,
        }
        let name = self.node_name()?;
        let query = [("fieldSelector", format!("metadata.name={name}"))];
        let response = self.send(Method::GET, &["nodes"], &query, None).await?;
        let list: List = parse(&body(response).await?)?;
        let mut nodes = list.items.into_iter().flatten();
        let node = nodes.find(|node| node.metadata.name == name);
        let version = list.metadata.resource_version;
        let cursor = Cursor { name, version };
        Ok(Listing { node, cursor })
    }

    pub async fn watch(&self, cursor: &Cursor) -> Result<Watch, Error> {
        let seconds = fastrand::u64(WATCH_SECONDS);
        let query = [
            ("fieldSelector", format!("metadata.name={}", cursor.name)),
            ("watch", "true".into()),
            ("allowWatchBookmarks", "true".into()),
            ("resourceVersion", cursor.version.clone()),
            ("timeoutSeconds", seconds.to_string()),
        ];
        let response = self.send(Method::GET, &["nodes"], &query, None).await?;
        Ok(Watch::new(response, Duration::from_secs(seconds)))
    }

    pub async fn patch(&self, name: &str, status: bool, patch: &Value) -> Result<Node, Error> {
        let path = &["nodes", name, "status"][..if status { 3 } else { 2 }];
        let content = Some(("application/merge-patch+json", patch));
        let response = self.send(Method::PATCH, path, &[], content).await?;
        parse(&body(response).await?)
    }

    pub async fn create_event(&self, event: &Value) -> Result<(), Error> {
        let path = ["namespaces", "default", "events"];
        let content = Some(("application/json", event));
        let response = self.send(Method::POST, &path, &[], content).await?;
        body(response).await.map(drop)
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn connection(&self, credentials: &Credentials) -> Result<Connection, Error> {
        let fingerprint = credentials.transport.fingerprint();
        let mut shared = self.shared();
        if let Some((built_from, connection)) = &shared.connection
            && *built_from == fingerprint
        {
            return Ok(connection.clone());
        }
        let connection = credentials.transport.connect().map_err(Error::Credentials)?;
        shared.connection = Some((fingerprint, connection.clone()));
        Ok(connection)
    }

    async fn send(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, String)],
        content: Option<(&str, &Value)>,
    ) -> Result<Response, Error> {
        let quiet_until = self.shared().quiet_until;
        if let Some(until) = quiet_until {
            sleep_until(until).await;
        }
        let credentials = Credentials::load(&self.options)?;
        let Connection { client, mut base } = self.connection(&credentials)?;
        if let Ok(mut segments) = base.path_segments_mut() {
            segments.pop_if_empty().extend(["api", "v1"]).extend(path);
        }
        if !query.is_empty() {
            base.query_pairs_mut().extend_pairs(query);
        }
        tracing::debug!("Kubernetes request: {method} {base}");
        let mut request = client.request(method, base).header(ACCEPT, "application/json");
        if let Some(token) = &credentials.token {
            request = request.bearer_auth(token.expose_secret());
        }
        if let Some((media_type, json)) = content {
            request = request.header(CONTENT_TYPE, media_type).body(json.to_string());
        }

        let unreachable = |why: &str| {
            let server = credentials.transport.server.origin().ascii_serialization();
            let in_pod = self.options.kubeconfig.is_none() && self.options.api_server.is_none();
            let remedy = "; where kube-proxy does not run yet, set kube-api-server";
            let remedy = if in_pod { remedy } else { "" };
            Error::Connection(format!("cannot reach the API server {server}: {why}{remedy}"))
        };
        let response = match timeout(REQUEST_TIMEOUT, request.send()).await {
            Ok(Ok(response)) => response,
            Ok(Err(error)) => return Err(unreachable(&root_cause(&error.without_url()))),
            Err(_) => return Err(unreachable("no answer")),
        };
        if response.status().is_success() {
            return Ok(response);
        }
        let error = refusal(response).await;
        if let Some(wait) = error.retry_after() {
            self.shared().quiet_until = Some(Instant::now() + wait);
        }
        Err(error)
    }
}
