//! Keeps a current copy of the Node, with one list and then one watch at a time.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use super::Node;
use super::api::{Api, Cursor, Error, Event};
use super::backoff::Backoff;

/// Looking at a local file loads no server.
const FILE_POLL: Duration = Duration::from_secs(1);
const MAX_WAIT: Duration = Duration::from_secs(20);
/// A watch that ends sooner than this counts as a failure, even without an error.
const HEALTHY_WATCH: Duration = Duration::from_secs(30);
const GONE: u16 = 410;
/// A watch from here begins with the Node as the server's cache has it. That may be an old
/// version, which is safe because each of our patches names the version that it is for.
const ANY_VERSION: &str = "0";
const FIRST_EVENT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Sight {
    #[default]
    NotYet,
    /// Expected while a node joins its cluster.
    NoKubeconfig(String),
    Failed(String),
    /// No Node has this name.
    Absent(String),
    Node(Arc<Node>),
}

/// What the watcher and the writer share.
#[derive(Default)]
pub struct View {
    sight: watch::Sender<Sight>,
    doubted: Notify,
}

impl View {
    pub fn subscribe(&self) -> watch::Receiver<Sight> {
        self.sight.subscribe()
    }

    /// The watch has missed something: start again.
    pub fn doubt(&self) {
        self.doubted.notify_waiters();
    }

    /// Takes the answer to a patch, unless the watch is already past it.
    pub fn patched(&self, node: Node) {
        let is_past = match &*self.sight.borrow() {
            Sight::Node(known) => known.metadata.uid != node.metadata.uid,
            _ => true,
        };
        if !is_past {
            self.advance(node);
        }
    }

    /// The watch replays what led up to our own patch, and that must not be acted on.
    fn advance(&self, node: Node) {
        let is_old = matches!(&*self.sight.borrow(), Sight::Node(known) if node.precedes(known));
        if !is_old {
            self.set(Sight::Node(Arc::new(node)));
        }
    }

    fn apply(&self, event: Event, cursor: &mut Cursor) {
        let (Event::Modified(node) | Event::Deleted(node) | Event::Bookmark(node)) = &event;
        cursor.version.clone_from(&node.metadata.resource_version);
        match event {
            Event::Modified(node) if node.metadata.name == cursor.name => self.advance(node),
            Event::Deleted(node) if node.metadata.name == cursor.name => self.set(Sight::Absent(node.metadata.name)),
            _ => {}
        }
    }

    fn set(&self, new: Sight) {
        self.sight.send_if_modified(|sight| {
            let changed = *sight != new;
            *sight = new;
            changed
        });
    }
}

pub async fn follow(api: &Api, view: &View) {
    let mut backoff = Backoff::default();
    let mut cursor = None;
    loop {
        let start = Instant::now();
        let outcome = tokio::select! {
            outcome = watch_once(api, view, &mut cursor) => outcome,
            () = view.doubted.notified() => Ok(Next::List),
        };
        let answered = !matches!(*view.sight.borrow(), Sight::Failed(_));
        if answered && start.elapsed() >= HEALTHY_WATCH {
            backoff = Backoff::default();
        }
        match (&outcome, &mut cursor) {
            (Ok(Next::List), _) => cursor = None,
            // A restarted server has forgotten our version, and a list would be a second request.
            (Err(_), Some(cursor)) => ANY_VERSION.clone_into(&mut cursor.version),
            _ => {}
        }
        let wait = match outcome {
            Ok(_) => backoff.next(MAX_WAIT, None),
            Err(error @ Error::NoKubeconfig(_)) => {
                view.set(Sight::NoKubeconfig(error.to_string()));
                FILE_POLL
            }
            Err(Error::Credentials(why)) => {
                view.set(Sight::Failed(why));
                FILE_POLL * 2
            }
            Err(error) => {
                if error.code() != Some(GONE) {
                    view.set(Sight::Failed(format!("cannot watch the Node: {error}")));
                }
                backoff.next(MAX_WAIT, error.retry_after())
            }
        };
        sleep(wait).await;
    }
}

enum Next {
    Resume,
    List,
}

/// Follows one watch to its end, moving `cursor` along. Without one, it starts with a list.
async fn watch_once(api: &Api, view: &View, cursor: &mut Option<Cursor>) -> Result<Next, Error> {
    let name = api.node_name()?;
    cursor.take_if(|cursor| cursor.name != name);
    let (mut watch, cursor) = match cursor {
        Some(cursor) => (api.watch(cursor).await?, cursor),
        None => {
            let listing = api.list().await?;
            let watch = api.watch(&listing.cursor).await?;
            view.set(listing.node.map_or(Sight::Absent(name), |node| Sight::Node(Arc::new(node))));
            (watch, cursor.insert(listing.cursor))
        }
    };
    if cursor.version == ANY_VERSION {
        // Only a list can say that there is no Node.
        match timeout(FIRST_EVENT, watch.next()).await.unwrap_or(Ok(None))? {
            Some(event @ Event::Modified(_)) => view.apply(event, cursor),
            _ => return Ok(Next::List),
        }
    }
    while let Some(event) = watch.next().await? {
        view.apply(event, cursor);
    }
    Ok(Next::Resume)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(uid: &str, version: &str) -> Node {
        let mut node = Node::default();
        (node.metadata.uid, node.metadata.resource_version) = (uid.into(), version.into());
        node
    }

    #[test]
    fn the_view_never_goes_back() {
        let view = View::default();
        let sees = |node| *view.sight.borrow() == Sight::Node(Arc::new(node));
        view.advance(node("a", "8"));
        view.patched(node("a", "10"));
        view.advance(node("a", "9"));
        assert!(sees(node("a", "10")));

        view.advance(node("b", "12"));
        view.patched(node("a", "11"));
        assert!(sees(node("b", "12")));

        view.set(Sight::Absent("n".into()));
        view.patched(node("b", "13"));
        assert_eq!(*view.sight.borrow(), Sight::Absent("n".into()));
    }
}
