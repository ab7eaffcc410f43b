//! Keeps a current copy of this machine's Node.
//!
//! kube's `watcher` needs three requests after a restart of the server where this needs one,
//! and it does not tell when a failed watch works again.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use kube::api::{ListParams, WatchEvent, WatchParams};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout_at};

use super::client::REQUEST_TIMEOUT;
use super::credentials::Credentials;
use super::{Client, Error, Node, Options};
use crate::net::backoff::backoff;

/// While a watch is open. This is most of what an idle agent costs.
const FILE_POLL: Duration = Duration::from_secs(6);
const MISSING_FILE_POLL: Duration = Duration::from_secs(1);
/// A watch that lasted this long has worked, however it ended: load balancers cut idle connections.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);
/// A watch from here begins with the Node as the server's cache has it. That may be an old
/// version, which is safe because each of our patches names the version that it is for.
const ANY_VERSION: &str = "0";
const FIRST_EVENT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Observation {
    #[default]
    NotYet,
    /// Expected while a node joins its cluster.
    NoKubeconfig(String),
    Failed(String),
    /// No Node has this name.
    Absent(String),
    Node(Arc<Node>),
}

/// What the watch and the syncer share.
#[derive(Default)]
pub struct Cache {
    pub latest: watch::Sender<Observation>,
    relist: Notify,
}

impl Cache {
    /// The watch has missed something. The request is kept until the watch can take it.
    pub fn request_list(&self) {
        self.relist.notify_one();
    }

    /// Takes the answer to a patch, unless the watch is already past it.
    pub fn patched(&self, node: Node) {
        let is_same =
            matches!(&*self.latest.borrow(), Observation::Node(known) if known.metadata.uid == node.metadata.uid);
        if is_same {
            self.advance(node);
        }
    }

    /// The watch replays what led up to our own patch, and that must not be acted on.
    fn advance(&self, node: Node) {
        let is_old = matches!(&*self.latest.borrow(), Observation::Node(known) if node.precedes(known));
        if !is_old {
            self.set(Observation::Node(Arc::new(node)));
        }
    }

    fn set(&self, new: Observation) {
        self.latest.send_if_modified(|old| std::mem::replace(old, new.clone()) != new);
    }
}

/// Watches the Node that the credentials name, and starts afresh when they change.
pub async fn run(client: &Client, options: &Options, cache: &Cache) {
    let access = options.access();
    loop {
        let failure = match Credentials::load(&access) {
            Ok(credentials) => {
                let (name, fingerprint) = (options.name_of_node(&credentials), credentials.fingerprint);
                let changed = async {
                    while Credentials::load(&access).is_ok_and(|now| now.fingerprint == fingerprint) {
                        sleep(FILE_POLL).await;
                    }
                };
                tokio::select! {
                    () = watch_node(client, &name, cache) => {}
                    () = changed => {}
                    () = cache.relist.notified() => {}
                }
                continue;
            }
            Err(error @ (Error::NoKubeconfig(_) | Error::Bootstrapping)) => {
                Observation::NoKubeconfig(error.to_string())
            }
            Err(error) => Observation::Failed(error.to_string()),
        };
        cache.set(failure);
        sleep(MISSING_FILE_POLL).await;
    }
}

async fn watch_node(client: &Client, name: &str, cache: &Cache) {
    let (mut version, mut failures) = (None, 0);
    loop {
        let outcome = watch_once(client, name, cache, &mut version).await;
        failures = if outcome.is_ok() { 1 } else { failures + 1 };
        let mut pause = backoff(Duration::from_millis(750), Duration::from_secs(30), failures);
        if let Err(error) = outcome {
            let is_passing = matches!(error.code(), None | Some(401 | 403 | 429 | 503));
            if version.as_deref() == Some(ANY_VERSION) && !is_passing {
                // Some servers cannot start a watch there.
                (version, pause) = (None, pause.min(SHORTEST_WATCH));
            }
            // A restarted server has forgotten our version, and a list would be a second request.
            version = version.map(|_| ANY_VERSION.to_owned());
            if error.code() != Some(410) {
                cache.set(Observation::Failed(format!("cannot watch the Node: {error}")));
            }
            pause += error.retry_after();
        }
        sleep(pause).await;
    }
}

/// The Node if it exists, and the version to watch from.
pub async fn list(client: &Client, name: &str) -> Result<(Option<Node>, String), Error> {
    let params = ListParams::default().fields(&format!("metadata.name={name}"));
    let list = client.nodes().list(&params).await.map_err(|error| client.explain(error))?;
    let node = list.items.into_iter().map(Node::from).find(|node| node.metadata.name == name);
    Ok((node, list.metadata.resource_version.ok_or(Error::Malformed)?))
}

/// Follows one watch to its end, moving `version` along. Without one, it starts with a list.
async fn watch_once(client: &Client, name: &str, cache: &Cache, version: &mut Option<String>) -> Result<(), Error> {
    let (listed, from) = match version.clone() {
        Some(from) => (None, from),
        None => list(client, name).await.map(|(node, from)| (Some(node), from))?,
    };
    // The server ends the watch after this time, as it does the kubelet's.
    let seconds = fastrand::u32(300..600);
    let params = WatchParams::default().fields(&format!("metadata.name={name}")).timeout(seconds);
    let nodes = client.nodes();
    let mut events = pin!(nodes.watch(&params, &from).await.map_err(|error| client.explain(error))?);
    if let Some(node) = listed {
        cache.set(node.map_or(Observation::Absent(name.into()), |node| Observation::Node(Arc::new(node))));
    }
    let (start, version_seen) = (Instant::now(), version.insert(from));
    // Past this the server should have hung up. A proxy can hide its death from TCP.
    let end = start + Duration::from_secs(seconds.into()) + REQUEST_TIMEOUT;
    loop {
        let deadline = if version_seen == ANY_VERSION { start + FIRST_EVENT } else { end };
        let (node, exists) = match timeout_at(deadline, events.next()).await {
            Ok(Some(Ok(WatchEvent::Added(node) | WatchEvent::Modified(node)))) => (Node::from(node), true),
            Ok(Some(Ok(WatchEvent::Deleted(node)))) => (Node::from(node), false),
            Ok(Some(Ok(WatchEvent::Bookmark(bookmark)))) if version_seen != ANY_VERSION => {
                *version_seen = bookmark.metadata.resource_version;
                continue;
            }
            Ok(Some(Ok(WatchEvent::Error(status)))) => return Err(client.explain(kube::Error::Api(status))),
            Ok(Some(Err(error))) if !matches!(error, kube::Error::ReadEvents(_)) => return Err(client.explain(error)),
            _ => break,
        };
        version_seen.clone_from(&node.metadata.resource_version);
        match (node.metadata.name == name, exists) {
            (true, true) => cache.advance(node),
            (true, false) => cache.set(Observation::Absent(node.metadata.name)),
            (false, _) => {}
        }
    }
    // Only a list can say that there is no Node.
    version.take_if(|version| version == ANY_VERSION);
    if start.elapsed() < SHORTEST_WATCH {
        return Err(Error::Connection("the API server ended the watch at once".into()));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn the_cache_never_goes_back() {
        let node = |uid: &str, version: &str| {
            let mut node = Node::default();
            (node.metadata.uid, node.metadata.resource_version) = (uid.into(), version.into());
            node
        };
        let cache = Cache::default();
        let holds = |node| *cache.latest.borrow() == Observation::Node(Arc::new(node));
        cache.advance(node("a", "8"));
        cache.patched(node("a", "10"));
        cache.advance(node("a", "9"));
        assert!(holds(node("a", "10")));

        cache.advance(node("b", "12"));
        cache.patched(node("a", "11"));
        assert!(holds(node("b", "12")));

        cache.set(Observation::Absent("n".into()));
        cache.patched(node("b", "13"));
        assert_eq!(*cache.latest.borrow(), Observation::Absent("n".into()));
    }

    #[test]
    fn a_list_that_is_requested_between_two_watches_is_not_lost() {
        let cache = Cache::default();
        cache.request_list();
        assert!(cache.relist.notified().now_or_never().is_some());
    }
}
